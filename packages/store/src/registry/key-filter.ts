// A Bloom filter of a block's keys, so that a lookup reads one block however many runs there are.
// The hash is a part of the stored format.
import type { Row } from "./pages.ts";

/** With these, about one absent key in 1,000 is taken to be there. */
const BYTES_FOR_EACH_KEY = 2;
const PROBES = 7;

export function hashOf(key: string): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < key.length; at++) hash = Math.imul(hash ^ key.charCodeAt(at), 0x01000193);
  return hash;
}

export function filterOf(rows: readonly Row[]): Buffer {
  const filter = Buffer.alloc(rows.length * BYTES_FOR_EACH_KEY);
  for (const [key] of rows) {
    const hash = hashOf(key);
    for (let probe = 0; probe < PROBES; probe++) {
      const bit = bitOf(hash, probe, filter);
      filter[bit >>> 3]! |= 1 << (bit & 7);
    }
  }
  return filter;
}

export function mayHold(filter: Buffer, hash: number): boolean {
  for (let probe = 0; probe < PROBES; probe++) {
    const bit = bitOf(hash, probe, filter);
    if ((filter[bit >>> 3]! & (1 << (bit & 7))) === 0) return false;
  }
  return true;
}

function bitOf(hash: number, probe: number, { length }: Buffer): number {
  let mixed = (hash + Math.imul(probe, 0x9e3779b9)) | 0;
  mixed = Math.imul(mixed ^ (mixed >>> 16), 0x85ebca6b);
  mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
  return ((mixed ^ (mixed >>> 16)) >>> 1) % (length * 8);
}

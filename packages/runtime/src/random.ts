import { randomFillSync, randomUUID } from "node:crypto";

export interface Random {
  /** From 0 up to 1. Not for secrets. */
  fraction(): number;
  hex(bytes: number): string;
  uuid(): string;
}

// Asking for a few random bytes at a time cost more than all the rest of a span.
const pool = Buffer.alloc(4096);
let unusedBytes = 0;

export const systemRandom: Random = {
  fraction: () => Math.random(),
  hex: (bytes) => {
    if (unusedBytes < bytes) unusedBytes = randomFillSync(pool).length;
    unusedBytes -= bytes;
    return pool.toString("hex", unusedBytes, unusedBytes + bytes);
  },
  uuid: () => randomUUID(),
};

// One stream's entries, in order. Each is:
//
//   f64   its revision
//   u32   size of the value; all ones for a marker that removes the key
//   u16   size of the key
//   ...   the key, the value
import { createHash } from "node:crypto";
import { closeSync, fstatSync, fsyncSync, openSync, readSync, writeFileSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { StartupError } from "@dunlin/runtime";
import type { Copied, Entry, ReadableLog, ReadableStore, ScanOptions, Usage } from "@dunlin/store";
import { fileOf, streamsOf } from "./manifest.ts";

const HEADER_BYTES = 14;
const MARKER = 0xffff_ffff;
/** Reading is synchronous, so signals and NATS's pings get a turn after this many entries. */
const ENTRIES_EACH_TURN = 256;

export class RecordFileWriter {
  bytes = 0;
  private readonly hash = createHash("sha256");
  private readonly file: number;

  constructor(path: string) {
    this.file = openSync(path, "wx", 0o600);
  }

  write(entries: readonly Copied[]): void {
    const parts = entries.flatMap(({ key, revision, value }) => {
      const [header, name] = [Buffer.alloc(HEADER_BYTES), Buffer.from(key)];
      header.writeDoubleBE(revision);
      header.writeUInt32BE(value?.length ?? MARKER, 8);
      header.writeUInt16BE(name.length, 12);
      return value === undefined ? [header, name] : [header, name, value];
    });
    const bytes = Buffer.concat(parts);
    this.hash.update(bytes);
    writeFileSync(this.file, bytes);
    this.bytes += bytes.length;
  }

  /** Returns the file's SHA-256. */
  finish(): string {
    fsyncSync(this.file);
    closeSync(this.file);
    return this.hash.digest("hex");
  }
}

/** Reads a file as the stream that it was copied from. Its memory holds only where each entry lies. */
export class RecordFile implements ReadableLog {
  private readonly revisions: number[] = [];
  private readonly offsets = [0];
  /** The place of each key's last entry. */
  private readonly lastOfKey = new Map<string, number>();
  private readonly file: number;

  constructor(
    readonly name: string,
    private readonly path: string,
  ) {
    this.file = openSync(path, "r");
    const { size } = fstatSync(this.file);
    for (let at = 0; at < size; this.offsets.push(at)) {
      const header = this.read(at, HEADER_BYTES);
      const [valueBytes, keyBytes] = [header.readUInt32BE(8), header.readUInt16BE(12)];
      this.lastOfKey.set(this.read(at + HEADER_BYTES, keyBytes).toString(), this.revisions.length);
      this.revisions.push(header.readDoubleBE());
      at += HEADER_BYTES + keyBytes + (valueBytes === MARKER ? 0 : valueBytes);
    }
  }

  get(key: string): Promise<Entry | undefined> {
    return this.found(this.lastOfKey.get(key));
  }

  /** The key must be ">". */
  next(_: string, revision: number): Promise<Entry | undefined> {
    return this.found(this.placeOf(revision));
  }

  at(revision: number): Promise<Entry | undefined> {
    const place = this.placeOf(revision);
    return this.found(this.revisions[place] === revision ? place : undefined);
  }

  async scan({ from = 0, onEntry, onRemoval }: ScanOptions): Promise<void> {
    for (let place = this.placeOf(from); place < this.revisions.length; place++) {
      const { key, revision, value } = this.entryAt(place);
      if (value === undefined) onRemoval?.(key);
      else onEntry({ key, revision, value });
      if (place % ENTRIES_EACH_TURN === 0) await setImmediate();
    }
  }

  usage(): Promise<Usage> {
    const [bytes, lastRevision] = [this.offsets.at(-1)!, this.revisions.at(-1) ?? 0];
    return Promise.resolve({ bytes, bytesMax: Infinity, replicas: 1, lastRevision });
  }

  private found(place: number | undefined): Promise<Entry | undefined> {
    const entry = (place ?? Infinity) < this.revisions.length ? this.entryAt(place!) : undefined;
    return Promise.resolve(entry?.value && (entry as Entry));
  }

  private entryAt(place: number): Copied {
    const start = this.offsets[place]!;
    const bytes = this.read(start, this.offsets[place + 1]! - start);
    const keyEnd = HEADER_BYTES + bytes.readUInt16BE(12);
    return {
      key: bytes.toString("utf8", HEADER_BYTES, keyEnd),
      revision: this.revisions[place]!,
      value: bytes.readUInt32BE(8) === MARKER ? undefined : bytes.subarray(keyEnd),
    };
  }

  /** Of the first entry at or after a revision. */
  private placeOf(revision: number): number {
    let [low, high] = [0, this.revisions.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.revisions[middle]! < revision) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  private read(at: number, size: number): Buffer {
    const bytes = Buffer.allocUnsafe(size);
    if (readSync(this.file, bytes, 0, size, at) < size)
      throw new StartupError(`${this.path} is damaged.`);
    return bytes;
  }
}

export function openBackup(folder: string, ends: readonly number[]): ReadableStore {
  const [retained, ...journals] = streamsOf(ends.length).map(
    ({ name }) => new RecordFile(name, fileOf(folder, name)),
  );
  return { retained: retained!, journals, ends };
}

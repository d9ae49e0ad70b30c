import type { Bucket, Entry, Follower, Log, ScanOptions } from "./ports.ts";

/** What JetStream counts for a message besides its value. */
const ENTRY_BYTES = 100;

/** A bucket or a log that answers at once. Its only wildcard is a last `>`. */
export class MemoryStream implements Bucket, Log {
  entries: Entry[] = [];
  lastRevision = 0;

  constructor(readonly name: string) {}

  get bytes() {
    return this.entries.reduce((sum, { value }) => sum + ENTRY_BYTES + value.length, 0);
  }

  async get(key: string) {
    return this.matching(key).at(-1);
  }

  async next(key: string, from: number) {
    return this.matching(key).find(({ revision }) => revision >= from);
  }

  async at(wanted: number) {
    return this.entries.find(({ revision }) => revision === wanted);
  }

  async keys(pattern: string) {
    return [...new Set(this.matching(pattern).map(({ key }) => key))];
  }

  async scan({ from = 0, onEntry }: ScanOptions) {
    for (const entry of this.entries) if (entry.revision >= from) onEntry(entry);
  }

  async usage() {
    return { bytes: this.bytes, bytesMax: Infinity, replicas: 1, lastRevision: this.lastRevision };
  }

  async append(key: string, value: Buffer, lastRevision: number) {
    return lastRevision === this.lastRevision && this.add(key, value) > 0;
  }

  async compareAndSet(key: string, value: Buffer, revision: number) {
    const isCurrent = (this.matching(key).at(-1)?.revision ?? 0) === revision;
    return isCurrent ? this.add(key, value) : undefined;
  }

  async trim(before: number) {
    this.entries = this.entries.filter(({ revision }) => revision >= before);
  }

  async erase(erased: number) {
    this.entries = this.entries.filter(({ revision }) => revision !== erased);
  }

  follow(): Follower {
    throw new Error("a stream in memory cannot be followed");
  }

  private matching(key: string) {
    const prefix = key.endsWith(">") ? key.slice(0, -1) : undefined;
    return this.entries.filter((entry) =>
      prefix === undefined ? entry.key === key : entry.key.startsWith(prefix),
    );
  }

  private add(key: string, value: Buffer) {
    this.entries.push({ key, value, revision: ++this.lastRevision });
    return this.lastRevision;
  }
}

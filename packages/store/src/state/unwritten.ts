/** What an entry costs besides its value. */
const ENTRY_BYTES = 200;

export interface UnwrittenValue {
  readonly revision: number;
  /** Empty for a removal. */
  readonly value: Buffer;
}

/** The newest value of each key that the journal has, and its KV bucket may not have yet. */
export class Unwritten {
  readonly values = new Map<string, UnwrittenValue>();
  bytes = 0;

  set(key: string, revision: number, value: Buffer): void {
    this.bytes += value.length - (this.values.get(key)?.value.length ?? -ENTRY_BYTES);
    this.values.set(key, { revision, value });
  }

  onWritten(key: string, revision: number): void {
    const current = this.values.get(key);
    if (current?.revision !== revision) return;
    this.bytes -= ENTRY_BYTES + current.value.length;
    this.values.delete(key);
  }
}

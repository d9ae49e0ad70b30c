/** What a record costs here besides its bytes. */
const RECORD_BYTES = 256;

/** The records that a matcher has written or read last, for all of its partitions. */
export class RecordCache {
  bytes = 0;
  private readonly records = new Map<string, Buffer>();

  constructor(private readonly bytesMax: number) {}

  get(stream: string, sequence: number): Buffer | undefined {
    return this.records.get(`${stream} ${sequence}`);
  }

  /** The newest stays whatever its size, since somebody is about to use it. */
  add(stream: string, sequence: number, record: Buffer): void {
    const name = `${stream} ${sequence}`;
    if (this.records.has(name)) return;
    this.bytes += RECORD_BYTES + record.length;
    for (const [oldest, { length }] of this.records) {
      if (this.bytes <= this.bytesMax) break;
      this.records.delete(oldest);
      this.bytes -= RECORD_BYTES + length;
    }
    this.records.set(name, record);
  }
}

import { Queue } from "@dunlin/runtime";

/** What a record costs here besides its bytes. */
const RECORD_BYTES = 256;

/** The records that a matcher has written or read last, for all of its partitions. */
export class RecordCache {
  bytes = 0;
  private readonly records = new Map<string, Buffer>();
  /** Finding a Map's first key takes a walk over all that were deleted before it. */
  private readonly order = new Queue<string>();

  constructor(private readonly bytesMax: number) {}

  get(stream: string, sequence: number): Buffer | undefined {
    return this.records.get(`${stream} ${sequence}`);
  }

  /** The newest stays whatever its size, since somebody is about to use it. */
  add(stream: string, sequence: number, record: Buffer): void {
    const name = `${stream} ${sequence}`;
    if (this.records.has(name)) return;
    this.bytes += RECORD_BYTES + record.length;
    while (this.bytes > this.bytesMax && this.order.length > 0) {
      const oldest = this.order.shift()!;
      this.bytes -= RECORD_BYTES + this.records.get(oldest)!.length;
      this.records.delete(oldest);
    }
    this.order.push(name);
    this.records.set(name, record);
  }
}

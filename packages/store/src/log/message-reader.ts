import { Limiter } from "@dunlin/runtime";
import { FormatError, isDamage } from "@dunlin/wire";
import type { Log } from "../ports.ts";
import type { Journal } from "./journal.ts";
import type { ReadableLog } from "./loader.ts";
import type { RecordCache } from "./record-cache.ts";
import { decodePiece, joinPieces } from "./record.ts";

const READS_AT_ONCE = 8;

/** Reads waiting messages back from the journal. */
export class MessageReader {
  private readonly reads = new Map<number, Promise<Buffer | undefined>>();
  /** The recipients of a broadcast get the very same view, by which it is sent to an edge once. */
  private last: { sequence: number; record: Buffer; offset: number; message: Buffer } | undefined;
  /** Records that could not be read, each with a slot that needed it. */
  private readonly lost = new Map<number, number>();
  private readonly limiter = new Limiter(READS_AT_ONCE);

  constructor(
    private readonly log: Log,
    private readonly journal: Journal,
    private readonly cache: RecordCache,
  ) {}

  /** The records that waiting messages need, and that could not be read when last tried. */
  get lostRecords(): number[] {
    for (const record of [...this.lost.keys()]) this.noteIfNeeded(record, this.lost.get(record));
    return [...this.lost.keys()];
  }

  async retryLost(): Promise<void> {
    for (const record of this.lostRecords) await this.load(record);
  }

  /** The message in a slot, if its record is at hand. */
  cached(slot: number): Buffer | undefined {
    const { table } = this.journal.state;
    const sequence = table.recordOf(slot);
    const offset = table.offsetOf(slot);
    const { last } = this;
    const isInLast = last?.sequence === sequence;
    if (isInLast && last.offset === offset) return last.message;
    const record = isInLast ? last.record : this.cache.get(this.log.name, sequence);
    if (record === undefined) return undefined;
    this.last = { sequence, record, offset, message: this.within(record, slot) };
    return this.last.message;
  }

  /** The message in a slot, or undefined if it has been finished or moved since `record` was its own. */
  async read(slot: number, record: number): Promise<Buffer | undefined> {
    const bytes = await this.load(record);
    const { table } = this.journal.state;
    if (!table.isUsed(slot) || table.recordOf(slot) !== record) return undefined;
    if (bytes === undefined) throw new FormatError(`${this.log.name} lacks record ${record}`);
    return this.within(bytes, slot);
  }

  /** Undefined if it has been trimmed, or is damaged. */
  load(record: number): Promise<Buffer | undefined> {
    const cached = this.cache.get(this.log.name, record);
    if (cached !== undefined) return Promise.resolve(cached);
    const read =
      this.reads.get(record) ?? this.fetch(record).finally(() => this.reads.delete(record));
    this.reads.set(record, read);
    return read;
  }

  within(record: Buffer, slot: number): Buffer {
    const { table } = this.journal.state;
    return record.subarray(table.offsetOf(slot), table.offsetOf(slot) + table.sizeOf(slot));
  }

  private async fetch(record: number): Promise<Buffer | undefined> {
    const { log, journal, cache } = this;
    if (!journal.isStored(record)) await journal.flushed();
    return (
      cache.get(log.name, record) ??
      this.limiter.run(async () => {
        const bytes = await readRecord(log, record).catch((error: unknown) => {
          if (isDamage(error)) return undefined;
          throw error;
        });
        if (bytes === undefined) return void this.noteIfNeeded(record, this.lost.get(record));
        this.lost.delete(record);
        cache.add(log.name, record, bytes);
        return bytes;
      })
    );
  }

  /** Looking through every slot is slow, so one that is likely to need the record is tried first. */
  private noteIfNeeded(record: number, likelySlot: number | undefined): void {
    const { table } = this.journal.state;
    const needs = (slot: number): boolean => table.isUsed(slot) && table.recordOf(slot) === record;
    if (likelySlot !== undefined && needs(likelySlot)) return;
    for (const slot of table.slots()) if (needs(slot)) return void this.lost.set(record, slot);
    this.lost.delete(record);
  }
}

/** Undefined if any of its pieces is not there. */
export async function readRecord(log: ReadableLog, record: number): Promise<Buffer | undefined> {
  const bodies: Buffer[] = [];
  for (let count = 1; bodies.length < count;) {
    const entry = await log.at(record + bodies.length);
    if (entry === undefined) return undefined;
    const piece = decodePiece(entry, log.name);
    bodies.push(piece.body);
    count = piece.count;
  }
  return joinPieces(bodies);
}

import { coalesced, type Clock } from "@dunlin/runtime";
import { FormatError } from "@dunlin/wire";
import type { Log } from "../ports.ts";
import { messageBytesOf, snapshotBytesOf } from "../state/sizes.ts";
import type { Journal } from "./journal.ts";
import type { MessageReader } from "./message-reader.ts";

/** A load reads the snapshot, and a tail of at most this many times its size, or of this minimum. */
const TAIL_FACTOR = 3;
const TAIL_BYTES_MIN = 16 * 1024 * 1024;
/** Less garbage than this is left alone. */
const GARBAGE_BYTES_MIN = 32 * 1024;
/** A cleaning costs a few syncs, so for this long after one it takes this much garbage. */
const REST_MS = 5000;
const RESTING_GARBAGE_BYTES_MIN = 8 * 1024 * 1024;
/** What is copied between two trims, and so lies in the store twice. */
const STEP_BYTES = 1024 * 1024;
const STEP_RECORDS_MAX = 1024;
const READS_AHEAD = 4;

type DueRecord = [record: number, slots: number[]];

/**
 * Keeps a journal quick to load, and within about twice what is live. It is trimmed from the front,
 * behind a snapshot, and what still waits there is first copied forward. So no sleeper pins anything.
 */
export class Cleaner {
  snapshotCount = 0;
  copiedBytes = 0;
  /** How many times larger than its estimate the last snapshot was. */
  private snapshotFactor = 1;
  /** What that leaves unexplained of a small one. Taken for garbage, it would be cleaned for ever. */
  private snapshotExtraBytes = 0;
  private usage = { bytes: 0, bytesMax: Infinity, lastRevision: -1 };
  /** The share of garbage at which an edge has asked for a cleaning. */
  private askedShare = 1;
  private cleanedAtMs = -Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly log: Log,
    private readonly journal: Journal,
    private readonly reader: MessageReader,
  ) {}

  /** For a store that is filling up, in which garbage takes the room of messages. */
  press(garbageShare: number): Promise<void> {
    this.askedShare = Math.min(this.askedShare, garbageShare);
    return this.tidy();
  }

  /** Does whatever is due. That costs nothing while the journal has not grown. */
  readonly tidy = coalesced(async (): Promise<void> => {
    const { journal, askedShare } = this;
    this.askedShare = 1;
    if (this.usage.lastRevision !== journal.storedThrough) this.usage = await this.log.usage();
    const { bytes, bytesMax } = this.usage;
    const isResting = this.clock.monotonicMs() - this.cleanedAtMs < REST_MS;
    const garbageBytesMax = Math.min(
      Math.max(this.liveBytes, isResting ? Math.min(RESTING_GARBAGE_BYTES_MIN, bytesMax / 8) : 0),
      bytes * askedShare,
    );
    if (bytes - this.liveBytes > Math.max(garbageBytesMax, GARBAGE_BYTES_MIN))
      await this.clean(garbageBytesMax / 2);
    else if (this.isTailLong) await this.snapshot();
  });

  private get snapshotBytes(): number {
    return snapshotBytesOf(this.journal.state) * this.snapshotFactor + this.snapshotExtraBytes;
  }

  private get liveBytes(): number {
    return this.snapshotBytes + messageBytesOf(this.journal.state);
  }

  private get isTailLong(): boolean {
    return this.journal.tailBytes > Math.max(TAIL_BYTES_MIN, TAIL_FACTOR * this.snapshotBytes);
  }

  private async snapshot(): Promise<number> {
    const estimate = snapshotBytesOf(this.journal.state);
    const snapshot = await this.journal.writeSnapshot();
    await snapshot.complete();
    this.snapshotCount++;
    this.snapshotFactor = Math.max(snapshot.bytes / (estimate + GARBAGE_BYTES_MIN / 2), 1);
    this.snapshotExtraBytes = Math.max(snapshot.bytes - estimate * this.snapshotFactor, 0);
    return snapshot.coveredThrough;
  }

  /** Trims as far as it can, and copies forward only while more garbage than this is left. */
  private async clean(garbageBytesLeft: number): Promise<void> {
    const coveredThrough = await this.snapshot();
    const due = this.slotsByRecord(coveredThrough);
    for (let at = 0; ; at = await this.copyStep(due, at)) {
      // That includes the entries which finished the messages that we leave behind.
      await this.journal.flushed();
      await this.log.trim(due[at]?.[0] ?? coveredThrough + 1);
      this.usage = await this.log.usage();
      if (at >= due.length || this.usage.bytes - this.liveBytes <= garbageBytesLeft) break;
      if (this.isTailLong) await this.snapshot();
    }
    this.cleanedAtMs = this.clock.monotonicMs();
  }

  /** Resolves with where the next step begins. */
  private async copyStep(due: DueRecord[], from: number): Promise<number> {
    const untilBytes = this.copiedBytes + Math.min(STEP_BYTES, this.usage.bytesMax / 32);
    const end = Math.min(from + STEP_RECORDS_MAX, due.length);
    const reads: Promise<Buffer | undefined>[] = [];
    let at = from;
    for (; at < end && this.copiedBytes < untilBytes; at++) {
      for (const [record] of due.slice(at + reads.length, Math.min(at + READS_AHEAD, end))) {
        reads.push(this.reader.load(record));
        reads.at(-1)!.catch(() => {}); // met again in its turn
      }
      this.copyForward(due[at]![0], await reads.shift(), due[at]![1]);
    }
    return at;
  }

  private slotsByRecord(through: number): DueRecord[] {
    const { table } = this.journal.state;
    const slots = new Map<number, number[]>();
    table.forEach((slot) => {
      const record = table.recordOf(slot);
      if (record <= through && !slots.get(record)?.push(slot)) slots.set(record, [slot]);
    });
    return [...slots].sort(([a], [b]) => a - b);
  }

  private copyForward(record: number, bytes: Buffer | undefined, slots: number[]): void {
    const { journal, reader, log } = this;
    const { table } = journal.state;
    for (const slot of slots) {
      if (!table.isUsed(slot) || table.recordOf(slot) !== record) continue;
      if (bytes === undefined) throw new FormatError(`${log.name} lacks record ${record}`);
      this.copiedBytes += table.sizeOf(slot);
      journal.entries.message(slot, reader.within(bytes, slot));
      journal.apply();
      journal.sealIfFull();
    }
  }
}

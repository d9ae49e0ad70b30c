import { coalesced, type Clock } from "@dunlin/runtime";
import { FormatError } from "@dunlin/wire";
import type { Log } from "../ports.ts";
import { PRESSED_GARBAGE_SHARE } from "../room/disk.ts";
import { messageBytesOf, snapshotBytesOf } from "../state/sizes.ts";
import type { Journal } from "./journal.ts";
import type { MessageReader } from "./message-reader.ts";
import { slotsByRecord, type RecordSlots } from "./slots-by-record.ts";

/** A load reads the snapshot, and a tail of at most this many times its size, or of this minimum. */
const TAIL_FACTOR = 3;
const TAIL_BYTES_MIN = 16 * 1024 * 1024;
/** With a snapshot's worth of garbage besides, and a new snapshot, that is under three times what is live. */
const GARBAGE_FOR_EACH_MESSAGE_BYTE = 1.75;
/** Each cleaning writes a snapshot, so a small store is cleaned more seldom, to spare its flash. */
const SPARED_SNAPSHOTS = 3;
/** Copying costs more for each message than for its bytes, so a backlog of many is copied more seldom. */
const GARBAGE_FOR_EACH_MESSAGE = 512;
const GARBAGE_FOR_MESSAGES_MAX = 512 * 1024 * 1024;
/** Less garbage than this is left alone. In a tiny store it is less, down to what a cleaning leaves. */
const GARBAGE_BYTES_MIN = 32 * 1024;
const GARBAGE_BYTES_LEAST = 4 * 1024;
/** A cleaning costs a few syncs, so for this long after one it takes this much garbage. */
const REST_MS = 5000;
const RESTING_GARBAGE_BYTES_MIN = 8 * 1024 * 1024;
/** What is copied between two trims, and so lies in the store twice. */
const STEP_BYTES = 1024 * 1024;
const STEP_RECORDS_MAX = 1024;
const READS_AHEAD = 4;

/** How much room a journal has to be cleaned in. */
export interface Leeway {
  /** Whether garbage is taking the room of messages. */
  isPressed(): boolean;
  /** About its part of the store's limit. */
  partBytes(): number;
}

/**
 * Keeps a journal quick to load, and within three times what is live. It is trimmed from the front,
 * behind a snapshot, and what still waits there is first copied forward. So no sleeper pins anything.
 */
export class Cleaner {
  copiedBytes = 0;
  /** How many times larger than its estimate the last snapshot was. */
  private snapshotFactor = 1;
  /** What that leaves unexplained of a small one. Taken for garbage, it would be cleaned for ever. */
  private snapshotExtraBytes = 0;
  /** The stream's size, less what our journal had stored by then. */
  private baseBytes = 0;
  private cleanedAtMs = -Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly log: Log,
    private readonly journal: Journal,
    private readonly reader: MessageReader,
    private readonly leeway: Leeway,
  ) {}

  /** What the stream will hold once all that has been applied is stored. */
  get journalBytes(): number {
    return this.baseBytes + this.journal.producedBytes;
  }

  get snapshotBytes(): number {
    return snapshotBytesOf(this.journal.state) * this.snapshotFactor + this.snapshotExtraBytes;
  }

  get liveBytes(): number {
    return this.snapshotBytes + messageBytesOf(this.journal.state);
  }

  /** Call before the first `tidy`. */
  async measure(): Promise<void> {
    const { storedBytes } = this.journal;
    this.baseBytes = (await this.log.usage()).bytes - storedBytes;
  }

  /** Does whatever is due. */
  readonly tidy = coalesced(async (): Promise<void> => {
    if (this.hasTooMuchGarbage) await this.measure();
    // It would stop at a lost record each time, having only added a snapshot.
    if (this.hasTooMuchGarbage && this.reader.lostRecords.length === 0) await this.clean();
    else if (this.isTailLong && !this.leeway.isPressed()) await this.snapshot();
  });

  private get garbageBytesMax(): number {
    if (this.leeway.isPressed()) return this.liveBytes * PRESSED_GARBAGE_SHARE;
    const isResting = this.clock.monotonicMs() - this.cleanedAtMs < REST_MS;
    const { state } = this.journal;
    const bytes =
      this.snapshotBytes +
      Math.min(this.snapshotBytes * SPARED_SNAPSHOTS, RESTING_GARBAGE_BYTES_MIN) +
      messageBytesOf(state) * GARBAGE_FOR_EACH_MESSAGE_BYTE +
      Math.min(state.table.count * GARBAGE_FOR_EACH_MESSAGE, GARBAGE_FOR_MESSAGES_MAX);
    return Math.max(bytes, isResting ? RESTING_GARBAGE_BYTES_MIN : 0);
  }

  private get hasTooMuchGarbage(): boolean {
    const bytesMin = Math.min(
      GARBAGE_BYTES_MIN,
      Math.max(this.leeway.partBytes() / 64, GARBAGE_BYTES_LEAST),
    );
    return this.journalBytes - this.liveBytes > Math.max(this.garbageBytesMax, bytesMin);
  }

  private get isTailLong(): boolean {
    return this.journal.tailBytes > Math.max(TAIL_BYTES_MIN, TAIL_FACTOR * this.snapshotBytes);
  }

  private async snapshot(): Promise<number> {
    const estimate = snapshotBytesOf(this.journal.state);
    const snapshot = await this.journal.writeSnapshot();
    await snapshot.complete();
    this.snapshotFactor = Math.max(snapshot.bytes / (estimate + GARBAGE_BYTES_MIN / 2), 1);
    this.snapshotExtraBytes = Math.max(snapshot.bytes - estimate * this.snapshotFactor, 0);
    return snapshot.coveredThrough;
  }

  /** Trims as far as it can, and copies forward only until half of the garbage allowed is left. */
  private async clean(): Promise<void> {
    const coveredThrough = await this.snapshot();
    const due = await slotsByRecord(this.clock, this.journal.state.table, coveredThrough);
    for (let at = 0; ; at = await this.copyStep(due, at)) {
      // That includes the entries which finished the messages that we leave behind.
      await this.journal.flushed();
      await this.log.trim(due[at]?.[0] ?? coveredThrough + 1);
      await this.measure();
      if (at >= due.length || this.journalBytes - this.liveBytes <= this.garbageBytesMax / 2) break;
      if (this.isTailLong && !this.leeway.isPressed()) await this.snapshot();
    }
    this.cleanedAtMs = this.clock.monotonicMs();
  }

  /** Resolves with where the next step begins. */
  private async copyStep(due: RecordSlots[], from: number): Promise<number> {
    const untilBytes = this.copiedBytes + Math.min(STEP_BYTES, this.leeway.partBytes() / 32);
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

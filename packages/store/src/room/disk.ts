import type { Footprint } from "@dunlin/wire";
import { Pool, type Price } from "./pool.ts";

/** A journal that is pressed for room is cleaned once it has this much garbage for each live byte. */
export const PRESSED_GARBAGE_SHARE = 1 / 3;
/** What a live byte needs of a journal: itself, that garbage, and a margin in which to clean. */
const JOURNAL_FACTOR = 1.5;
/** NATS rewrites a bucket's file only once half of it is holes. */
const BUCKET_FACTOR = 2;
/** One such part of a limit is kept for cleaning and acknowledgements, and one is the reserve. */
export const MARGIN_SHARE = 1 / 16;
const RESERVE_BYTES_MIN = 1024 * 1024;
const PRICE: Price = { forEachByte: JOURNAL_FACTOR, forEachDelivery: 16 };

export const NO_FOOTPRINT: Footprint = {
  journalBytes: 0,
  liveBytes: 0,
  snapshotBytes: 0,
  backlogBytes: 0,
  unwrittenBytes: 0,
  bucketBytes: 0,
};

export function sumOf(footprints: Iterable<Footprint>): Footprint {
  const sum = { ...NO_FOOTPRINT };
  for (const each of footprints) {
    sum.journalBytes += each.journalBytes;
    sum.liveBytes += each.liveBytes;
    sum.snapshotBytes += each.snapshotBytes;
    sum.backlogBytes += each.backlogBytes;
    sum.unwrittenBytes += each.unwrittenBytes;
    sum.bucketBytes += each.bucketBytes;
  }
  return sum;
}

/** A limit on the disk, set against what some partitions hold. docs/storage.md explains the sums. */
export class Disk {
  /** What is left as things lie now, garbage included. */
  private readonly emptyBytes: number;
  /** What is left for live data, and what would be if there were none. */
  private readonly freeBytes: number;
  private readonly capacityBytes: number;
  private readonly marginBytes: number;

  /** `slackBytes` is for what NATS's files hold besides the streams' entries. */
  constructor(
    bytesMax: number,
    slackBytes: number,
    private readonly footprint: Footprint,
    registryBytes = 0,
  ) {
    const { journalBytes, liveBytes, snapshotBytes, unwrittenBytes, bucketBytes } = footprint;
    // A journal cannot be cleaned without room for one more snapshot.
    const fixedBytes = snapshotBytes + bucketBytes * BUCKET_FACTOR + registryBytes;
    this.marginBytes = bytesMax * MARGIN_SHARE;
    this.capacityBytes = bytesMax - slackBytes - 2 * this.marginBytes;
    // Unwritten values will soon leave the journal, so a write waits for that and is not refused.
    const neededBytes = fixedBytes - unwrittenBytes + (liveBytes - unwrittenBytes) * JOURNAL_FACTOR;
    this.freeBytes = this.capacityBytes - neededBytes;
    this.emptyBytes = this.capacityBytes + this.marginBytes - fixedBytes - journalBytes;
  }

  /** From 1 on, messages are refused. */
  get fullness(): number {
    return this.capacityBytes > 0 ? 1 - this.freeBytes / this.capacityBytes : 1;
  }

  /** Whether garbage has come to take more than is left. */
  get isPressed(): boolean {
    return this.footprint.journalBytes - this.footprint.liveBytes > this.emptyBytes;
  }

  /** Sessions and subscriptions are small, and may have half of the reserve. */
  get hasRoomForRecords(): boolean {
    return this.freeBytes + this.reserveBytes / 2 > 0;
  }

  /** Negative if so many bytes do not fit. */
  leftAfter(bytes: number): number {
    return this.emptyBytes - bytes;
  }

  fitsOnceCleaned(bytes: number): boolean {
    return bytes <= this.freeBytes + this.marginBytes / 2;
  }

  toPool(): Pool {
    const backlogBytes = this.footprint.backlogBytes * JOURNAL_FACTOR;
    return new Pool(PRICE, this.freeBytes, backlogBytes, this.reserveBytes);
  }

  private get reserveBytes(): number {
    return Math.max(this.marginBytes, RESERVE_BYTES_MIN);
  }
}

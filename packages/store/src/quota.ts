import type { Scope } from "@dunlin/runtime";
import type { Capacity, Stream, Usage } from "./ports.ts";

const CHECK_INTERVAL_MS = 500;
/** A fast publisher would use up the reserve within that interval, so its writes bring a check on. */
const CHECK_AFTER_BYTES = 1024 * 1024;
const GLANCE_MS = 20;
/** Any store is taken to have this much room. */
const PROVEN_BYTES_MIN = 16 * 1024 * 1024;
const PROOF_STEP = 1.1;
const SPARE_SHARE = 0.25;
/** Of a limit that NATS states: the account's, or a stream's max_bytes. */
const FULLNESS_MAX = 0.8;
const REPROVE_MS = 10_000;
/** From this share of the limit on, and then when full, the journals are cleaned at this share of garbage. */
const PRESSED_FROM = 0.5;
const GARBAGE_SHARE_PRESSED = 0.3;
const GARBAGE_SHARE_FULL = 0.08;

/** What the quota needs of the journals' owners. */
export interface Journals {
  /** What they have stored for this process. */
  readonly writtenBytes: number;
  clean(garbageShare: number): void;
}

/**
 * Keeps messages from filling the store. Leases, sessions and cleaning need the rest:
 * if they could not be written, the cluster would stop, and nobody could empty an inbox.
 */
export class Quota {
  isFull = false;
  private provenBytes = PROVEN_BYTES_MIN;
  /** The last probe that proved nothing, and whether that was for lack of space. */
  private failedProbe = { atMs: -Infinity, isFull: false };
  private hasWarned = false;

  /** The limit is `bytesMax`, or about four fifths of what NATS may store. */
  constructor(
    private readonly scope: Scope,
    private readonly capacity: Capacity,
    private readonly streams: readonly Stream[],
    private readonly journals: Journals,
    private readonly bytesMax: number | undefined,
  ) {
    scope.spawn(this.watch());
  }

  private async watch(): Promise<never> {
    const { scope, journals } = this;
    for (;;) {
      const dueAtBytes = journals.writtenBytes + CHECK_AFTER_BYTES;
      const usages = await Promise.all(this.streams.map((stream) => stream.usage()));
      const bytes = usages.reduce((sum, usage) => sum + usage.bytes, 0);
      const usedShare = await this.usedShare(bytes, usages);
      const isFull = usedShare >= 1 || !(await this.hasDiskFor(bytes, usages));
      if (isFull) journals.clean(GARBAGE_SHARE_FULL);
      else if (usedShare >= PRESSED_FROM) journals.clean(GARBAGE_SHARE_PRESSED);
      if (isFull && !this.isFull) {
        scope.log.warn({ bytes }, "the store is full, so publishes that need it are refused");
      } else if (this.isFull && !isFull) {
        scope.log.info({ bytes }, "the store has room again");
      }
      this.isFull = isFull;
      await scope.waitWhile(() => journals.writtenBytes < dueAtBytes, CHECK_INTERVAL_MS, GLANCE_MS);
    }
  }

  /** Of the nearest limit that anyone has stated. */
  private async usedShare(bytes: number, usages: Usage[]): Promise<number> {
    const ofAccount = await this.capacity.accountFullness(usages[0]!.replicas, bytes);
    const fullness = Math.max(ofAccount, ...usages.map((usage) => usage.bytes / usage.bytesMax));
    return Math.max(fullness / FULLNESS_MAX, bytes / (this.bytesMax ?? Infinity));
  }

  private async hasDiskFor(bytes: number, usages: Usage[]): Promise<boolean> {
    if (this.bytesMax !== undefined) return true;
    // NATS has set that much aside for them.
    if (usages.every((usage) => usage.bytesMax < Infinity)) return true;
    if (bytes < this.provenBytes) return true;
    if (this.scope.clock.monotonicMs() - this.failedProbe.atMs < REPROVE_MS)
      return !this.failedProbe.isFull;
    const wanted = bytes * PROOF_STEP;
    const hasSpace = await this.capacity.hasSpaceFor(bytes, wanted * (1 + SPARE_SHARE));
    if (hasSpace) this.provenBytes = wanted;
    else this.failedProbe = { atMs: this.scope.clock.monotonicMs(), isFull: hasSpace === false };
    if (hasSpace === undefined && !this.hasWarned) {
      this.hasWarned = true;
      const { log } = this.scope;
      log.warn(
        "NATS allows no probe of its free space, so a full disk could go unseen: set max-store-bytes",
      );
    }
    return hasSpace !== false;
  }
}

import { accountFullness, hasSpaceFor, type Stream, type Usage } from "@dunlin/cluster";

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

/**
 * Keeps inboxes and retained messages from filling the store. Leases and sessions need the rest:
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
    private readonly streams: readonly [Stream, ...Stream[]],
    private readonly bytesMax: number | undefined,
  ) {
    streams[0].jetStream.life.spawn(this.watch());
  }

  private async watch(): Promise<never> {
    const { life } = this.streams[0].jetStream;
    for (;;) {
      const dueAtBytes = this.writtenBytes + CHECK_AFTER_BYTES;
      const usages = await Promise.all(this.streams.map((stream) => stream.usage()));
      const bytes = usages.reduce((sum, usage) => sum + usage.bytes, 0);
      const isFull = !(await this.allows(bytes, usages));
      if (isFull && !this.isFull) {
        life.log.warn({ bytes }, "the store is full, so publishes that need it are refused");
      } else if (this.isFull && !isFull) {
        life.log.info({ bytes }, "the store has room again");
      }
      this.isFull = isFull;
      await life.waitWhile(() => this.writtenBytes < dueAtBytes, CHECK_INTERVAL_MS, GLANCE_MS);
    }
  }

  private get writtenBytes(): number {
    return this.streams.reduce((sum, stream) => sum + stream.writtenBytes, 0);
  }

  private async allows(bytes: number, usages: Usage[]): Promise<boolean> {
    if (usages.some((usage) => usage.bytes >= usage.bytesMax * FULLNESS_MAX)) return false;
    const fullness = await accountFullness(this.streams[0], usages[0]!.replicas, bytes);
    if (fullness >= FULLNESS_MAX) return false;
    if (this.bytesMax !== undefined) return bytes < this.bytesMax;
    // NATS has set that much aside for them.
    if (usages.every((usage) => usage.bytesMax < Infinity)) return true;
    if (bytes < this.provenBytes) return true;
    if (performance.now() - this.failedProbe.atMs < REPROVE_MS) return !this.failedProbe.isFull;
    const wanted = bytes * PROOF_STEP;
    const hasSpace = await hasSpaceFor(this.streams[0], bytes, wanted * (1 + SPARE_SHARE));
    if (hasSpace) this.provenBytes = wanted;
    else this.failedProbe = { atMs: performance.now(), isFull: hasSpace === false };
    if (hasSpace === undefined && !this.hasWarned) {
      this.hasWarned = true;
      const { log } = this.streams[0].jetStream.life;
      log.warn(
        "NATS allows no probe of its free space, so a full disk could go unseen: set max-store-bytes",
      );
    }
    return hasSpace !== false;
  }
}

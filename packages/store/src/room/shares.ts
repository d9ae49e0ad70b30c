import type { Ceilings, Pace, Pool } from "./pool.ts";

export interface Backlog {
  readonly bytes: number;
  readonly count: number;
}

/** For one message, which inboxes are within their share of every pool that it would take from. */
export class Shares {
  private readonly ceilings: Ceilings[] = [];

  constructor(
    private readonly pools: readonly Pool[],
    private readonly messageBytes: number,
    mayUseReserve: boolean,
  ) {
    for (const pool of pools) this.ceilings.push(pool.ceilingsFor(messageBytes, mayUseReserve));
  }

  /** It runs for each recipient of a broadcast, and so makes no closure. */
  admits({ bytes, count }: Backlog, pace: Pace): boolean {
    const { pools, ceilings } = this;
    for (let at = 0; at < pools.length; at++)
      if (pools[at]!.costOf(bytes, count) > ceilings[at]![pace]) return false;
    return true;
  }

  /** Call once the message has been added to so many inboxes. */
  take(deliveryCount: number): void {
    for (const pool of this.pools) pool.take(this.messageBytes, deliveryCount);
  }
}

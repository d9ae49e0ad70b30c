/** What a waiting message takes of a pool. */
export interface Price {
  readonly forEachByte: number;
  readonly forEachDelivery: number;
}

/** For a limit that counts only the messages' own bytes. */
export const PLAIN_PRICE: Price = { forEachByte: 1, forEachDelivery: 0 };

/** Whether an inbox's reader is acknowledging now, has done so lately, or is stalled or away. */
export type Pace = "brisk" | "slow" | "asleep";

/** A burst comes before its acknowledgements can, so a brisk reader may have this much if it is free. */
const BURST_BYTES = 6 * 1024 * 1024;

/** At each pace, the most that an inbox's backlog may cost if it is to take one more message. */
export type Ceilings = Readonly<Record<Pace, number>>;

/**
 * One limit that inboxes share with all else: the store's, a journal's, a matcher's memory or a
 * tenant's. As a switch shares its buffer among ports, an inbox may grow only while it is small beside
 * what is free. So forgotten sessions stop growing long before the pool is empty, however many there
 * are, and the small inboxes of healthy ones go on (P9).
 */
export class Pool {
  constructor(
    private readonly price: Price,
    private freeBytes: number,
    /** The part of what is taken that waiting messages have. */
    private backlogBytes: number,
    /** Beyond the limit, for what cannot be refused without harm, such as a will. */
    private readonly reserveBytes: number,
  ) {}

  hasRoomForValue(bytes: number, mayUseReserve: boolean): boolean {
    return this.available(mayUseReserve) > 0 && this.costOf(bytes, 0) <= this.available(true);
  }

  /** False if a message is too large for any inbox's share, which is no inbox's fault. */
  hasRoomForMessage(bytes: number, mayUseReserve: boolean): boolean {
    const free = this.available(mayUseReserve);
    return free > 0 && 4 * this.costOf(bytes, 1) <= free + this.backlogBytes;
  }

  ceilingsFor(bytes: number, mayUseReserve: boolean): Ceilings {
    const cost = this.costOf(bytes, 1);
    const free = this.available(mayUseReserve);
    const left = Math.max(free - cost, 0);
    const freePart = left === Infinity ? 1 : left / (free + this.backlogBytes);
    const unit = left * freePart;
    // So steep that one sleeper gets two fifths of the pool, and yet a thousand leave a fifth of it free.
    // The second term is for small inboxes, when the first has come to nothing.
    // `**` is a call into C, which took 3% of a busy matcher.
    const square = freePart * freePart;
    const asleep = unit * (16 * square * square * freePart + 1 / 512) - cost;
    // A reader may stall at any time and keep what it has, so its part also shrinks faster than what is free.
    const slow = asleep + unit;
    return { asleep, slow, brisk: Math.max(slow, Math.min(2 * left, BURST_BYTES) - cost) };
  }

  costOf(bytes: number, deliveryCount: number): number {
    return bytes * this.price.forEachByte + deliveryCount * this.price.forEachDelivery;
  }

  take(bytes: number, deliveryCount: number): void {
    const cost = this.costOf(bytes, deliveryCount);
    this.freeBytes -= cost;
    if (deliveryCount > 0) this.backlogBytes += cost;
  }

  private available(mayUseReserve: boolean): number {
    return this.freeBytes + (mayUseReserve ? this.reserveBytes : 0);
  }
}

import QuickLRU from "quick-lru";

/** Up to twice as many are kept. Those unused for longest are forgotten first. */
const LIMITERS_KEPT = 10_000;

/** A token bucket that holds one second's worth. It may go into debt, so any one message fits. */
class TokenBucket {
  private tokens: number;
  private filledAtMs: number | undefined;

  constructor(private readonly perSecond: number) {
    this.tokens = perSecond;
  }

  delayMs(nowMs: number): number {
    const elapsedMs = Math.max(nowMs - (this.filledAtMs ?? nowMs), 0);
    this.tokens = Math.min(this.tokens + (elapsedMs * this.perSecond) / 1000, this.perSecond);
    this.filledAtMs = nowMs;
    return this.tokens >= 1 ? 0 : Math.ceil(((1 - this.tokens) * 1000) / this.perSecond);
  }

  spend(tokens: number): void {
    this.tokens -= tokens;
  }
}

/** Limits on message and byte rate. */
export class RateLimiter {
  /** Until then, messages that were let through early have not been paid for. */
  overdrawnUntilMs = 0;
  private readonly messages: TokenBucket | undefined;
  private readonly bytes: TokenBucket | undefined;

  constructor(messagesPerSecond: number | undefined, bytesPerSecond: number | undefined) {
    if (messagesPerSecond !== undefined) this.messages = new TokenBucket(messagesPerSecond);
    if (bytesPerSecond !== undefined) this.bytes = new TokenBucket(bytesPerSecond);
  }

  /** Counts the message and returns 0, or returns how long it must wait. */
  admit(size: number, nowMs: number): number {
    return this.delayMs(nowMs) || this.reserve(size, nowMs);
  }

  /** Counts the message, and returns how long until its turn. So many can share a limiter fairly. */
  reserve(size: number, nowMs: number): number {
    const delayMs = this.delayMs(nowMs);
    this.messages?.spend(1);
    this.bytes?.spend(size);
    return delayMs;
  }

  private delayMs(nowMs: number): number {
    return Math.max(this.messages?.delayMs(nowMs) ?? 0, this.bytes?.delayMs(nowMs) ?? 0);
  }
}

export interface Rates {
  readonly messageRateMax?: number | undefined;
  readonly byteRateMax?: number | undefined;
}

/** Undefined if there is no limit. */
export function rateLimiterFor({ messageRateMax, byteRateMax }: Rates): RateLimiter | undefined {
  return (messageRateMax ?? byteRateMax) === undefined
    ? undefined
    : new RateLimiter(messageRateMax, byteRateMax);
}

/** Each publisher's limiter, which outlasts its connection or request. */
export class RateLimiters {
  private readonly limiters = new QuickLRU<string, RateLimiter>({ maxSize: LIMITERS_KEPT });

  constructor(private readonly rates: Rates) {}

  /** A device's own rates take the place of the common ones, and hold for all its clients together. */
  of(publisher: string, device?: Rates & { readonly name: string }): RateLimiter | undefined {
    if (device === undefined || (device.messageRateMax ?? device.byteRateMax) === undefined)
      return this.keep(publisher, this.rates);
    const { messageRateMax = this.rates.messageRateMax, byteRateMax = this.rates.byteRateMax } =
      device;
    return this.keep(`${messageRateMax} ${byteRateMax} ${device.name}`, {
      messageRateMax,
      byteRateMax,
    });
  }

  private keep(publisher: string, rates: Rates): RateLimiter | undefined {
    const limiter = this.limiters.get(publisher) ?? rateLimiterFor(rates);
    if (limiter !== undefined) this.limiters.set(publisher, limiter);
    return limiter;
  }
}

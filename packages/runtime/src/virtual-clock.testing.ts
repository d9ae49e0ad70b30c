import type { Clock, Timer } from "./clock.ts";
import type { Random } from "./random.ts";

interface Event {
  readonly atMs: number;
  readonly order: number;
  callback: (() => void) | undefined;
}

const isEarlier = (a: Event, b: Event) => (a.atMs - b.atMs || a.order - b.order) < 0;

/** Resolves once no promise has work left to do. A tick runs only when the microtasks are done. */
const settled = () => new Promise((resolve) => process.nextTick(resolve));

/** A clock that moves only when it is told to. Events at the same time run in the order set. */
export class VirtualClock implements Clock {
  /** Events that are set, and neither run nor cancelled. */
  pendingCount = 0;
  private elapsedMs = 0;
  private order = 0;
  /** A binary heap, earliest first. */
  private readonly events: Event[] = [];

  constructor(private readonly epochMs = Date.UTC(2030, 0, 1)) {}

  nowMs(): number {
    return this.epochMs + Math.floor(this.elapsedMs);
  }

  monotonicMs(): number {
    return this.elapsedMs;
  }

  after(ms: number, callback: () => void): Timer {
    const event: Event = { atMs: this.elapsedMs + Math.max(ms, 0), order: this.order++, callback };
    this.push(event);
    this.pendingCount++;
    return { cancel: () => this.take(event) };
  }

  nextTurn(callback: () => void): void {
    this.after(0, callback);
  }

  /** Runs what is due within `ms`, letting promises settle after each event, or until `isDone`. */
  async advance(ms: number, isDone?: () => boolean): Promise<void> {
    const untilMs = this.elapsedMs + ms;
    await Promise.resolve();
    await settled();
    while (!isDone?.()) {
      const event = this.events[0];
      if (event === undefined || event.atMs > untilMs) return void (this.elapsedMs = untilMs);
      this.pop();
      const callback = this.take(event);
      if (callback === undefined) continue;
      this.elapsedMs = event.atMs;
      callback();
      await settled();
    }
  }

  private take(event: Event) {
    const { callback } = event;
    if (callback !== undefined) this.pendingCount--;
    event.callback = undefined;
    return callback;
  }

  private push(event: Event): void {
    const { events } = this;
    let at = events.length;
    for (; at > 0 && isEarlier(event, events[(at - 1) >> 1]!); at = (at - 1) >> 1) {
      events[at] = events[(at - 1) >> 1]!;
    }
    events[at] = event;
  }

  private pop(): void {
    const { events } = this;
    const last = events.pop()!;
    if (events.length === 0) return;
    let at = 0;
    for (let child = 1; child < events.length; child = 2 * at + 1) {
      if (child + 1 < events.length && isEarlier(events[child + 1]!, events[child]!)) child++;
      if (!isEarlier(events[child]!, last)) break;
      events[at] = events[child]!;
      at = child;
    }
    events[at] = last;
  }
}

/** The same numbers for the same seed. It is the sfc32 generator. */
export class SeededRandom implements Random {
  private readonly state: Uint32Array;

  constructor(seed: number) {
    this.state = Uint32Array.of(0x9e3779b9, seed, 0x243f6a88, 1);
    for (let round = 0; round < 16; round++) this.fraction();
  }

  fraction(): number {
    const { state } = this;
    const [a, b, c] = [state[0]!, state[1]!, state[2]!];
    const next = (a + b + state[3]!++) >>> 0;
    state[0] = b ^ (b >>> 9);
    state[1] = c + (c << 3);
    state[2] = ((c << 21) | (c >>> 11)) + next;
    return next / 2 ** 32;
  }

  hex(bytes: number): string {
    const digit = () => Math.floor(this.fraction() * 16).toString(16);
    return Array.from({ length: 2 * bytes }, digit).join("");
  }

  uuid(): string {
    return [4, 2, 2, 2, 6].map((bytes) => this.hex(bytes)).join("-");
  }
}

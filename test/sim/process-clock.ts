import type { Clock, Timer } from "@dunlin/runtime";

/** A callback that waits no longer than this is taken for work under way, not for a periodic timer. */
const BUSY_MS_MAX = 15;

/** One process's view of the world's clock. Stopping it is how the process is frozen or killed. */
export class ProcessClock implements Clock {
  /** How far its wall clock is from the true time. */
  offsetMs = 0;
  /** Timers that are set, and neither run nor cancelled. */
  pendingCount = 0;
  #isDead = false;
  #freezeCount = 0;
  /** What came due while it was frozen. */
  #overdue: (() => void)[] = [];
  #traps: { stepsLeft: number; spring: () => void }[] = [];
  readonly #world: Clock;
  readonly #onError: (error: unknown) => void;

  constructor(world: Clock, onError: (error: unknown) => void) {
    this.#world = world;
    this.#onError = onError;
  }

  nowMs(): number {
    return this.#world.nowMs() + this.offsetMs;
  }

  monotonicMs(): number {
    return this.#world.monotonicMs();
  }

  after(ms: number, callback: () => void): Timer {
    let isPending = true;
    const settle = () => {
      if (isPending) this.pendingCount--;
      isPending = false;
    };
    const run = () => {
      if (ms <= BUSY_MS_MAX && this.#traps.length > 0) this.#step();
      if (this.#isDead || !isPending) return;
      if (this.#freezeCount > 0) return void this.#overdue.push(run);
      settle();
      try {
        callback();
      } catch (error) {
        this.#onError(error);
      }
    };
    this.pendingCount++;
    const timer = this.#world.after(ms, run);
    return { cancel: () => (settle(), timer.cancel()) };
  }

  nextTurn(callback: () => void): void {
    this.after(0, callback);
  }

  /**
   * Calls back just before the process takes up work for the given time from now, which is to say
   * at one of its awaits. A time drawn at random would mostly find it idle.
   */
  afterSteps(count: number, spring: () => void): void {
    this.#traps.push({ stepsLeft: count, spring });
  }

  freeze(): void {
    this.#freezeCount++;
  }

  thaw(): void {
    if (--this.#freezeCount > 0) return;
    for (const run of this.#overdue.splice(0)) this.#world.nextTurn(run);
  }

  kill(): void {
    this.#isDead = true;
  }

  #step(): void {
    const sprung = this.#traps.filter((trap) => trap.stepsLeft-- === 0);
    this.#traps = this.#traps.filter((trap) => trap.stepsLeft >= 0);
    for (const { spring } of sprung) spring();
  }
}

import { setMaxListeners } from "node:events";
import type { Logger } from "pino";
import { systemClock, type Clock, type Timer } from "./clock.ts";
import { systemRandom, type Random } from "./random.ts";

/** What a process takes from its surroundings, besides its connections. */
export interface Runtime {
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Logger;
}

export function systemRuntime(log: Logger): Runtime {
  return { clock: systemClock, random: systemRandom, log };
}

/** Work that is cancelled together, such as all that a process does under one member id. */
export class Scope implements Runtime {
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Logger;
  private readonly controller = new AbortController();
  readonly signal = this.controller.signal;
  readonly ended = new Promise<void>((resolve) => this.onEnd(resolve));

  /** Why it ended, if a new scope would meet the same end. */
  failure: Error | undefined;
  private readonly sleepers = new Map<Timer, (reason: unknown) => void>();

  constructor({ clock, random, log }: Runtime) {
    [this.clock, this.random, this.log] = [clock, random, log];
    setMaxListeners(0, this.signal);
  }

  get isOver(): boolean {
    return this.signal.aborted;
  }

  end(): void {
    this.controller.abort();
    for (const [timer, reject] of this.sleepers) {
      timer.cancel();
      reject(this.signal.reason);
    }
    this.sleepers.clear();
  }

  fail(failure: Error): void {
    if (this.isOver) return;
    this.failure = failure;
    this.end();
  }

  /** Runs a command's work. If the scope fails meanwhile, that is thrown at once. */
  async guard<T>(work: Promise<T>): Promise<T> {
    await Promise.race([work.catch(() => {}), this.ended]);
    if (this.failure !== undefined) throw this.failure;
    return work;
  }

  onEnd(listener: () => void): void {
    this.signal.addEventListener("abort", () => listener(), { once: true });
  }

  /** Rejects when the scope ends, which unwinds every retry loop. */
  sleep(ms: number): Promise<void> {
    return new Promise((resolve, reject) => {
      this.signal.throwIfAborted();
      const timer = this.clock.after(ms, () => {
        this.sleepers.delete(timer);
        resolve();
      });
      this.sleepers.set(timer, reject);
    });
  }

  /** The callback is not run once the scope has ended. */
  after(ms: number, callback: () => void): Timer {
    return this.clock.after(ms, () => this.isOver || callback());
  }

  /** Time is counted in polls, so a stall of our own process does not use it up. */
  async waitWhile(isBusy: () => boolean, msMax: number, pollMs: number): Promise<void> {
    for (let ms = 0; ms < msMax && isBusy(); ms += pollMs) await this.sleep(pollMs);
  }

  /** For a caller that outlives us. Undefined if the scope ends first, which may leave work hanging. */
  race<T>(work: Promise<T>): Promise<T | undefined> {
    return new Promise((resolve, reject) => {
      const giveUp = (): void => resolve(undefined);
      if (this.isOver) giveUp();
      this.signal.addEventListener("abort", giveUp);
      work
        .then(resolve, reject)
        .finally(() => this.signal.removeEventListener("abort", giveUp))
        .catch(reject);
    });
  }

  /** Lets work go on unawaited. A failure is logged, unless the end of the scope caused it. */
  spawn(work: Promise<unknown>): void {
    work.catch((error: unknown) => this.report(error));
  }

  report(error: unknown): void {
    if (!this.isOver) this.log.error({ err: error }, "background work failed");
  }

  every(ms: number, tick: () => void): void {
    const repeat = (): void => {
      timer = this.after(ms, repeat);
      tick();
    };
    let timer = this.after(ms, repeat);
    this.onEnd(() => timer.cancel());
  }
}

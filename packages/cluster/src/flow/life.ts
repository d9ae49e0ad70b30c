import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "@dunlin/telemetry";

/** One stay in the cluster under one id. When it ends, so does all the work begun under it. */
export class Life {
  private readonly controller = new AbortController();
  readonly signal = this.controller.signal;
  readonly ended = new Promise<void>((resolve) => this.onEnd(resolve));

  /** Why it ended, if a new life would meet the same end. */
  failure: Error | undefined;

  constructor(readonly log: Logger) {
    setMaxListeners(0, this.signal);
  }

  get isOver(): boolean {
    return this.signal.aborted;
  }

  end(): void {
    this.controller.abort();
  }

  fail(failure: Error): void {
    if (this.isOver) return;
    this.failure = failure;
    this.end();
  }

  /** Runs a command's work. If the life fails meanwhile, that is thrown at once. */
  async guard<T>(work: Promise<T>): Promise<T> {
    await Promise.race([work.catch(() => {}), this.ended]);
    if (this.failure !== undefined) throw this.failure;
    return work;
  }

  onEnd(listener: () => void): void {
    this.signal.addEventListener("abort", () => listener(), { once: true });
  }

  /** Rejects when the life ends, which unwinds every retry loop. */
  sleep(ms: number): Promise<void> {
    return sleep(ms, undefined, { signal: this.signal });
  }

  /** Time is counted in polls, so a stall of our own process does not use it up. */
  async waitWhile(isBusy: () => boolean, msMax: number, pollMs: number): Promise<void> {
    for (let ms = 0; ms < msMax && isBusy(); ms += pollMs) await this.sleep(pollMs);
  }

  /** For a caller that outlives us. Undefined if the life ends first, which may leave work hanging. */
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

  /** Lets work go on unawaited. A failure is logged, unless the end of the life caused it. */
  spawn(work: Promise<unknown>): void {
    work.catch((error: unknown) => this.report(error));
  }

  report(error: unknown): void {
    if (!this.isOver) this.log.error({ err: error }, "background work failed");
  }

  every(ms: number, tick: () => void): void {
    const timer = setInterval(tick, ms);
    this.onEnd(() => clearInterval(timer));
  }
}

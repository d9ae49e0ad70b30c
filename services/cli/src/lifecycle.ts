import { once } from "node:events";
import { constants } from "node:os";
import type { Logger } from "@dunlin/telemetry";

/** Ctrl-C under `npm start` arrives twice: from the terminal, and again from npm. */
const duplicateSignalMs = 500;

/** One run of the process: what has been started, and the first reason to end. */
export class Lifecycle {
  readonly #log: Logger;
  readonly #controller = new AbortController();
  readonly #ended = once(this.#controller.signal, "abort");
  readonly #stops: (() => Promise<unknown>)[] = [];
  #failure: { readonly error: unknown } | undefined;
  #firstSignalAtMs: number | undefined;
  #heedsRepeats = true;

  constructor(log: Logger) {
    this.#log = log;
  }

  /** Aborts when the process begins to stop. */
  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  /** Things stop one at a time, the last started first. */
  onStop(stop: () => Promise<unknown>): void {
    this.#stops.push(stop);
  }

  /** Otherwise a second signal ends the process at once. */
  ignoreRepeatedSignals(): void {
    this.#heedsRepeats = false;
  }

  /** Stops as a signal would, for a command whose work has an end. */
  finish(): void {
    this.#controller.abort();
  }

  fail(error: unknown): void {
    if (this.signal.aborted) return;
    this.#failure = { error };
    this.#controller.abort();
  }

  /** Waits for a step of starting, but throws as soon as the process begins to stop. */
  async until<T>(step: Promise<T>): Promise<T> {
    await Promise.race([step, this.#ended]);
    this.signal.throwIfAborted();
    return step;
  }

  /** Starts, waits for a signal or a failure, and stops. Throws the failure, if there was one. */
  async run(start: () => Promise<void>): Promise<void> {
    for (const name of ["SIGINT", "SIGTERM"] as const) process.on(name, () => this.#onSignal(name));
    await start().catch((error: unknown) => this.fail(error));
    await this.#ended;

    for (const stop of this.#stops.toReversed()) {
      await stop().catch((err: unknown) => this.#log.error({ err }, "could not stop cleanly"));
    }
    if (this.#failure) throw this.#failure.error;
    this.#log.info("stopped");
  }

  #onSignal(signal: "SIGINT" | "SIGTERM"): void {
    if (this.#firstSignalAtMs === undefined) {
      this.#firstSignalAtMs = performance.now();
      this.#log.info({ signal }, "stopping");
      this.#controller.abort();
    } else if (
      this.#heedsRepeats &&
      performance.now() - this.#firstSignalAtMs > duplicateSignalMs
    ) {
      // Children die with us, and what was acknowledged is on disk already.
      this.#log.warn({ signal }, "stopping at once");
      process.exit(128 + constants.signals[signal]);
    }
  }
}

import { statSync } from "node:fs";
import { type Logger, StartupError } from "@dunlin/telemetry";

const POLL_MS = 250;

/** For a source with several settings: says which of them names the file that is not good. */
export class SettingError extends StartupError {
  constructor(
    readonly setting: string,
    message: string,
  ) {
    super(message);
  }
}

export interface Source<T> {
  /** The setting that names it, for the log. */
  readonly setting: string;
  paths(): readonly string[];
  /** Throws a StartupError if the files are not good. */
  load(): T;
}

/**
 * The last good reading of some files. It polls them by path, since a watch on a file is lost when
 * an editor replaces it or Kubernetes swaps a symlink above it.
 */
export class Reloading<T> {
  #current: T;
  #loadedStamp: string;
  #latestStamp: string;
  readonly #timer: NodeJS.Timeout;

  constructor(
    private readonly source: Source<T>,
    private readonly log: Logger,
    private readonly onReload: (value: T) => void = () => undefined,
  ) {
    this.#loadedStamp = this.#latestStamp = this.#stamp();
    this.#current = source.load();
    this.#timer = setInterval(() => this.#poll(), POLL_MS).unref();
  }

  get current(): T {
    return this.#current;
  }

  close(): void {
    clearInterval(this.#timer);
  }

  #poll(): void {
    const stamp = this.#stamp();
    // A file that changed since the last look may be half written.
    const isSettled = stamp === this.#latestStamp;
    this.#latestStamp = stamp;
    if (!isSettled || stamp === this.#loadedStamp) return;

    this.#loadedStamp = stamp;
    const { setting } = this.source;
    try {
      this.#current = this.source.load();
    } catch (error) {
      const facts = error instanceof StartupError ? { cause: error.message } : { err: error };
      this.log.error({ setting, ...facts }, "could not reload; the last good version stays");
      return;
    }
    this.onReload(this.#current);
    this.log.info({ setting }, "reloaded");
  }

  #stamp(): string {
    try {
      return this.source.paths().map(stampOf).join();
    } catch {
      return "unreadable";
    }
  }
}

function stampOf(path: string): string {
  const stats = statSync(path, { throwIfNoEntry: false });
  return [path, stats?.ino, stats?.size, stats?.mtimeMs, stats?.ctimeMs].join();
}

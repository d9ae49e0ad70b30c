import { StartupError } from "@dunlin/runtime";
import type { Logger } from "@dunlin/telemetry";
import { ChangeDetector } from "./change-detector.ts";
import { areSame, PIPE, Snapshot, stampOf, type Stamps } from "./snapshot.ts";

const POLL_MS = 250;
/** How long files must rest before they are read. */
const REST_MS = 750;
/** The same, once they have been seen missing, empty or cut short, as a slow writer leaves them. */
const WARY_REST_MS = 5000;
/** Files that never rest, as while a script adds user after user, are read if they look whole. */
const RESTLESS_MS_MAX = 30_000;
/** A failure may pass with no change to the files: a disk's error, a certificate not yet valid. */
const RETRY_MS = 30_000;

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

export interface ReloadFailure {
  /** The setting that names what is at fault. */
  readonly setting: string;
  readonly cause: string;
  readonly sinceMs: number;
}

/** Something that is read again while the broker runs. */
export interface Reloadable {
  readonly setting: string;
  /** Set while the last good version stays, because the newest could not be used. */
  readonly failure: ReloadFailure | undefined;
}

/** A change that has been seen and not yet read. Times count polls, so a stall is not a rest. */
interface Change {
  ageMs: number;
  restedMs: number;
  looksUnfinished: boolean;
  hasLookedUnfinished: boolean;
}

/** The last good reading of some files. */
export class Reloading<T> implements Reloadable {
  current: T;
  failure: ReloadFailure | undefined;
  #adopted: Snapshot;
  #stamps: Stamps;
  #detector: ChangeDetector;
  #change: Change | undefined;
  #failedForMs = 0;
  readonly #timer: NodeJS.Timeout;

  constructor(
    private readonly source: Source<T>,
    private readonly log: Logger,
    private readonly onReload: (value: T) => void,
  ) {
    this.#stamps = this.#stamp();
    this.current = source.load();
    this.#adopted = new Snapshot(this.#stamps);
    this.#detector = new ChangeDetector(this.#stamps);
    this.#timer = setInterval(() => this.#poll(), POLL_MS).unref();
  }

  get setting(): string {
    return this.source.setting;
  }

  close(): void {
    clearInterval(this.#timer);
    this.#detector.close();
  }

  #poll(): void {
    if (this.#change !== undefined) {
      this.#change.ageMs += POLL_MS;
      this.#change.restedMs += POLL_MS;
    }
    if (this.#change !== undefined || this.#detector.poll()) this.#noticeChange();
    if (this.#change === undefined ? this.#isRetryDue() : isReady(this.#change)) this.#reload();
  }

  #isRetryDue(): boolean {
    return this.failure !== undefined && (this.#failedForMs += POLL_MS) >= RETRY_MS;
  }

  /** Says whether the files differ from the last look. */
  #noticeChange(): boolean {
    const stamps = this.#stamp();
    if (areSame(stamps, this.#stamps)) return false;
    this.#stamps = stamps;
    const looksUnfinished = this.#adopted.looksUnfinished(stamps);
    this.#change = {
      ageMs: this.#change?.ageMs ?? 0,
      restedMs: 0,
      looksUnfinished,
      hasLookedUnfinished: looksUnfinished || this.#change?.hasLookedUnfinished === true,
    };
    return true;
  }

  #reload(): void {
    let reading: { value: T; snapshot: Snapshot } | { error: unknown };
    try {
      refusePipes(this.#stamps);
      reading = { value: this.source.load(), snapshot: new Snapshot(this.#stamps, this.#adopted) };
    } catch (error) {
      reading = { error };
    }
    // What was read may be a mix of two versions, and neither good nor bad.
    if (this.#noticeChange()) return;

    this.#change = undefined;
    this.#detector.close();
    this.#detector = new ChangeDetector(this.#stamps);
    if ("error" in reading) return this.#fail(reading.error);
    this.current = reading.value;
    this.#adopted = reading.snapshot;
    this.failure = undefined;
    this.onReload(this.current);
    this.log.info({ setting: this.setting }, "reloaded");
  }

  #fail(error: unknown): void {
    const { setting } = error instanceof SettingError ? error : this.source;
    const isExpected = error instanceof StartupError;
    const cause = isExpected ? error.message : "The log has the error.";
    const earlier = this.failure;
    const isRetry = this.#failedForMs >= RETRY_MS;
    this.failure = { setting, cause, sinceMs: earlier?.sinceMs ?? Date.now() };
    this.#failedForMs = 0;
    if (isRetry && earlier?.cause === cause) return;
    const facts = isExpected ? { cause } : { err: error };
    this.log.error({ setting, ...facts }, "could not reload; the last good version stays");
  }

  #stamp(): Stamps {
    try {
      return new Map(this.source.paths().map((path) => [path, stampOf(path)]));
    } catch {
      // A folder that cannot be listed must differ from an empty one. Loading it will say why.
      return new Map([["", "unlisted"]]);
    }
  }
}

/** Opening one whose writer has gone would stop the whole process until another came. */
function refusePipes(stamps: Stamps): void {
  for (const [path, stamp] of stamps) {
    if (stamp === PIPE) throw new StartupError(`${path} is a pipe, which can be read only once.`);
  }
}

function isReady({ ageMs, restedMs, looksUnfinished, hasLookedUnfinished }: Change): boolean {
  if (ageMs >= RESTLESS_MS_MAX && !looksUnfinished) return true;
  return restedMs >= (hasLookedUnfinished ? WARY_REST_MS : REST_MS);
}

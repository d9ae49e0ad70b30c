import { deferred, type Deferred, type Scope } from "@dunlin/runtime";
import type { Leeway } from "../log/cleaner.ts";
import type { Journal } from "../log/journal.ts";
import { StoreRefusal, type Bucket } from "../ports.ts";
import type { BucketName } from "../state/entries.ts";
import type { Unwritten, UnwrittenValue } from "../state/unwritten.ts";

/** For one partition. Past it, publishers of retained messages are slowed to the bucket's pace. */
const UNWRITTEN_BYTES_MAX = 8 * 1024 * 1024;
const KEYS_EACH_STEP = 16;
/** Until the bound is near, writing takes at most one part in this many of the time. */
const REST_FACTOR = 8;
const REST_MS_MAX = 1000;

/** Brings a KV bucket up to date with the journal: only the newest value of each key, and in no hurry. */
export class WriteBehind {
  private readonly unwritten: Unwritten;
  private isWriting = false;
  /** Set while the bucket has no room. */
  private isRefused = false;
  private eased: Deferred<void> | undefined;

  constructor(
    private readonly scope: Scope,
    private readonly journal: Journal,
    private readonly name: BucketName,
    private readonly bucket: Bucket,
    private readonly leeway: Pick<Leeway, "partBytes">,
  ) {
    this.unwritten = journal.state.unwritten[name];
  }

  get isCrowded(): boolean {
    return this.unwritten.bytes > this.bytesMax;
  }

  /** An unwritten value is in the journal and in each snapshot, which a small store has no room for. */
  private get bytesMax(): number {
    return Math.min(UNWRITTEN_BYTES_MAX, this.leeway.partBytes() / 32);
  }

  /** Nothing more can be taken, and waiting would not help. */
  get isStuck(): boolean {
    return this.isCrowded && this.isRefused;
  }

  async whenRoomy(): Promise<void> {
    if (!this.isCrowded || this.isRefused) return;
    this.start();
    await (this.eased ??= deferred()).promise;
  }

  /** Call periodically. */
  start(): void {
    if (this.isWriting || this.unwritten.values.size === 0) return;
    this.isWriting = true;
    this.scope.spawn(this.writeAll().finally(() => (this.isWriting = false)));
  }

  private async writeAll(): Promise<void> {
    const { scope, journal, unwritten } = this;
    const keys = [...unwritten.values.keys()];
    for (let at = 0; at < keys.length; at += KEYS_EACH_STEP) {
      const step = keys
        .slice(at, at + KEYS_EACH_STEP)
        .map((key) => ({ key, ...unwritten.values.get(key)! }));
      // The bucket must never have what a new owner would not find in the journal.
      await journal.settled();
      const startedAtMs = scope.clock.monotonicMs();
      const outcomes = await Promise.all(step.map((each) => this.write(each.key, each)));
      scope.signal.throwIfAborted();
      const written = step.filter((_, each) => outcomes[each]);
      if (written.length > 0) this.markWritten(written);
      this.isRefused = written.length < step.length;
      if (!this.isCrowded || this.isRefused) this.ease();
      const restMs = Math.min((scope.clock.monotonicMs() - startedAtMs) * REST_FACTOR, REST_MS_MAX);
      if (unwritten.bytes < this.bytesMax / 2 || written.length === 0) await scope.sleep(restMs);
    }
  }

  private markWritten(written: { key: string; revision: number }[]): void {
    const keys = written.map(({ key, revision }): [string, number] => [key, revision]);
    this.journal.change({ kind: "written", bucket: this.name, keys });
  }

  private ease(): void {
    this.eased?.resolve();
    this.eased = undefined;
  }

  /**
   * False if the store is full. Each older revision is erased, oldest first. If NATS dropped them by
   * a limit instead, it could bring one back after a crash.
   */
  private async write(key: string, { value }: UnwrittenValue): Promise<boolean> {
    const { bucket, scope } = this;
    for (;;) {
      const older: number[] = [];
      for (let found; (found = await bucket.next(key, (older.at(-1) ?? 0) + 1));)
        older.push(found.revision);
      // Checked after the read, so that a former owner names no revision that its successor wrote.
      scope.signal.throwIfAborted();
      try {
        if (value.length > 0 && !(await bucket.compareAndSet(key, value, older.at(-1) ?? 0)))
          continue;
      } catch (error) {
        if (error instanceof StoreRefusal) return false;
        throw error;
      }
      for (const revision of older) await bucket.erase(revision);
      return true;
    }
  }
}

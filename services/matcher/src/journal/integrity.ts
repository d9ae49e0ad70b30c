import { coalesced, type Scope } from "@dunlin/runtime";
import { Loader, Salvage, Survey, type EndMarks, type Log, type Position } from "@dunlin/store";
import { gauge, type Metric } from "@dunlin/telemetry";
import type { ServedPartition } from "./served.ts";

const TICK_MS = 1000;
/** What a journal gained in this time before a crash could be lost unnoticed. Each mark costs a sync. */
const MARK_INTERVAL_MS = 10_000;
/** Another replica may have what could not be read. */
const RETRY_MS = 10_000;
/** Loading a large journal again and again must not starve the others. */
const RETRY_REST_FACTOR = 20;
const ADVICE = "run dunlin store check";

/** Notices damage in this matcher's partitions, and tells the log, the probes and the metrics. */
export class Integrity {
  /** By partition, why its journal cannot be loaded. */
  private readonly unloadable = new Map<number, string>();
  private readonly marked = new WeakMap<ServedPartition, { sequence: number; atMs: number }>();
  private logged = new Set<string>();
  private retriedAtMs = 0;

  constructor(
    private readonly scope: Scope,
    private readonly marks: EndMarks,
    private readonly served: () => Iterable<ServedPartition>,
  ) {
    scope.every(TICK_MS, () => {
      scope.spawn(this.markEnds());
      scope.spawn(this.review());
    });
  }

  /** Undefined if the journal is damaged, which is then reported until it loads or `tenure` ends. */
  async load(partition: number, log: Log, tenure: Scope): Promise<Loader | undefined> {
    const loaded = await Loader.ifWhole(log, await this.endOf(partition, log));
    tenure.signal.throwIfAborted();
    if (loaded instanceof Loader) {
      this.unloadable.delete(partition);
      return loaded;
    }
    if (!this.unloadable.has(partition)) tenure.onEnd(() => this.unloadable.delete(partition));
    this.unloadable.set(partition, loaded.message);
    this.logNews();
    return undefined;
  }

  /** What can be read of a journal that cannot be loaded. */
  async salvage(partition: number, log: Log): Promise<Position> {
    const survey = await Survey.of(log, await this.endOf(partition, log), () => {});
    const { state } = await Salvage.of(log, survey);
    state.markAnnounced(Infinity); // announcing ends with a write
    return { state, lastSequence: survey.last, tailBytes: 0 };
  }

  /** Resolves once a damaged journal can be loaded after all. */
  async whenHealed(partition: number, log: Log, tenure: Scope): Promise<void> {
    for (let tookMs = 0; ;) {
      await tenure.sleep(Math.max(RETRY_MS, tookMs * RETRY_REST_FACTOR));
      const startedAtMs = tenure.clock.monotonicMs();
      if (await this.load(partition, log, tenure)) return;
      tookMs = tenure.clock.monotonicMs() - startedAtMs;
    }
  }

  isUnloadable(partition: number): boolean {
    return this.unloadable.has(partition);
  }

  markEnd({ number, partition }: ServedPartition): Promise<void> {
    return this.marks.write(number, partition.journal.storedThrough);
  }

  problems(): string[] {
    return this.findings().map(
      ([partition, what]) => `partition ${partition} is damaged: ${what}; ${ADVICE}`,
    );
  }

  metrics(): Metric[] {
    const { size } = new Set(this.findings().map(([partition]) => partition));
    return [gauge("damaged_partitions", "Partitions in which this matcher has met damage.", size)];
  }

  findings(): [partition: number, what: string][] {
    const all = Array.from(this.unloadable, ([partition, why]): [number, string] => [
      partition,
      `${why}, so it is read-only`,
    ]);
    for (const { number, partition } of this.served()) {
      const [record] = partition.reader.lostRecords;
      if (record !== undefined)
        all.push([number, `waiting messages in record ${record} cannot be read`]);
      if (partition.lostRetained.count > 0) all.push([number, "a retained value cannot be read"]);
    }
    return all;
  }

  private async endOf(partition: number, log: Log): Promise<number> {
    const [mark, { lastRevision }] = await Promise.all([this.marks.read(partition), log.usage()]);
    return Math.max(mark, lastRevision);
  }

  private logNews(): void {
    const problems = new Set(this.problems());
    for (const problem of problems) {
      if (!this.logged.has(problem)) this.scope.log.error({ problem }, "the store is damaged");
    }
    this.logged = problems;
  }

  private readonly review = coalesced(async (): Promise<void> => {
    const nowMs = this.scope.clock.monotonicMs();
    if (nowMs - this.retriedAtMs >= RETRY_MS) {
      this.retriedAtMs = nowMs;
      for (const { partition } of this.served())
        await Promise.all([partition.reader.retryLost(), partition.lostRetained.retry()]);
    }
    this.logNews();
  });

  /** A journal that has not grown under this owner is left alone, so that an idle broker writes nothing. */
  private readonly markEnds = coalesced(async (): Promise<void> => {
    for (const served of this.served()) {
      const { journal, recordCount } = served.partition;
      const [sequence, atMs] = [journal.storedThrough, this.scope.clock.monotonicMs()];
      const last = this.marked.get(served) ?? { sequence: 0, atMs: -Infinity };
      if (recordCount === 0 || sequence === last.sequence || atMs - last.atMs < MARK_INTERVAL_MS)
        continue;
      this.marked.set(served, { sequence, atMs });
      await this.markEnd(served);
    }
  });
}

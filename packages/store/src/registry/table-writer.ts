import { coalesced, Limiter, type Scope } from "@dunlin/runtime";
import { StoreRefusal, type Log } from "../ports.ts";
import { mergeRuns } from "./merge.ts";
import {
  encodePage,
  HEAD_KEY,
  PAGE_KEY,
  REMOVED,
  WRITER_ID_LENGTH,
  type Row,
  type Run,
} from "./pages.ts";
import { writeRun } from "./run-writer.ts";
import type { Table } from "./table.ts";

const MERGED_RUNS_MIN = 4;
/** Everything is rewritten once the stream holds this much besides twice what is live. */
const GARBAGE_BYTES = 256 * 1024;
/** With this many runs, a large commit first gives the merge some time. */
const RUNS_BEHIND = 16;
const LARGE_COMMIT_ROWS = 100;
const BEHIND_WAIT_MS_MAX = 5000;
const POLL_MS = 20;

/** Another writer has added a page, so what we have read may be out of date. */
class Overtaken extends Error {}

/** A stretch in which every page of the stream is ours. */
interface Turn {
  readonly id: string;
  lastRevision: number;
  headRevision: number;
}

/** What a commit is to write, and what it tells its caller. */
export interface Plan<Result> {
  /** Undefined removes a key. */
  readonly rows: ReadonlyMap<string, string | undefined>;
  readonly result: Result;
}

/**
 * Commits to a table, and merges its runs in the background. Each page names the stream's last
 * revision, so a rival's write or a late one fails (P11). Writers are safe together, but slow.
 */
export class TableWriter {
  private turn: Turn | undefined;
  private wantsOneRun = false;
  private readonly commits = new Limiter(1);
  private readonly appends = new Limiter(1);

  constructor(
    private readonly scope: Scope,
    private readonly log: Log,
    private readonly table: Table,
  ) {}

  /** All of the plan's rows are written or none, and nothing that `plan` read has changed by then. */
  async commit<Result>(
    plan: () => Promise<Plan<Result>>,
  ): Promise<Plan<Result> & { change: number }> {
    const { scope, table } = this;
    const committed = await this.commits.run(() =>
      this.inTurn(async (turn) => {
        const { rows, result } = await plan();
        if (rows.size > 0) {
          const sorted = [...rows.keys()].sort().map((key): Row => [key, rows.get(key) ?? REMOVED]);
          const run = await this.writeRun(turn, [sorted]);
          await this.writeHead(turn, [run, ...table.head.runs], table.head.change + 1);
        }
        return { rows, result, change: table.head.change };
      }),
    );
    if (committed.rows.size > 0) scope.spawn(this.tidy());
    const isBehind = (): boolean => table.head.runs.length >= RUNS_BEHIND;
    if (committed.rows.size >= LARGE_COMMIT_ROWS)
      await scope.waitWhile(isBehind, BEHIND_WAIT_MS_MAX, POLL_MS);
    return committed;
  }

  /** Replaces all that the table holds. */
  async load(sorted: AsyncIterable<readonly Row[]>): Promise<void> {
    const turn = await this.takeTurn();
    await this.writeHead(turn, [await this.writeRun(turn, sorted)], this.table.head.change + 1);
  }

  /** Merges all the runs, after which nothing that was replaced or removed counts as live. */
  compact(): Promise<void> {
    this.wantsOneRun = true;
    return this.tidy();
  }

  /** Merges for as long as that is due. What is left undone is due again after the next commit. */
  readonly tidy = coalesced(async (): Promise<void> => {
    try {
      while (await this.merge());
    } catch (error) {
      if (error instanceof StoreRefusal)
        this.scope.log.warn({ cause: error.message }, "NATS has no room to tidy the registry");
      else if (!(error instanceof Overtaken)) throw error;
    }
  });

  private async merge(): Promise<boolean> {
    const { table, log } = this;
    const turn = await this.commits.run(() => this.takeTurn());
    const { runs } = table.head;
    const isForced = this.wantsOneRun && runs.length > 1;
    this.wantsOneRun = false;
    const due = isForced ? runs : dueAmong(runs, (await log.usage()).bytes);
    if (due.length === 0) return false;
    const rows = mergeRuns(table, due, { after: "" });
    // With no older run left, a removal has nothing to hide.
    const isWhole = due.length === runs.length;
    const merged = await this.writeRun(turn, isWhole ? withoutRemovals(rows) : rows).catch(
      async (error: unknown) => {
        // A rival may have trimmed the pages that we were reading.
        throw turn === (await this.commits.run(() => this.takeTurn())) ? error : new Overtaken();
      },
    );
    await this.commits.run(async () => {
      const { runs: now, change } = table.head;
      const first = now.findIndex(({ from }) => from === due[0]!.from);
      await this.writeHead(turn, now.toSpliced(first, due.length, merged), change);
      await log.trim(Math.min(turn.headRevision, ...table.head.runs.map(({ from }) => from)));
    });
    return !isWhole;
  }

  private async inTurn<T>(work: (turn: Turn) => Promise<T>): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await work(await this.takeTurn());
      } catch (error) {
        if (!(error instanceof Overtaken)) throw error;
        const chance = parseInt(this.scope.random.hex(1), 16) / 256;
        await this.scope.sleep(chance * Math.min(attempt, 20) * POLL_MS);
      }
    }
  }

  private async takeTurn(): Promise<Turn> {
    const { table } = this;
    await table.refresh();
    if (this.turn?.headRevision === table.revision) return this.turn;
    // In this order: a head that comes after the end that we found makes our first page fail.
    const { lastRevision } = await this.log.usage();
    await table.refresh();
    const id = this.scope.random.hex(WRITER_ID_LENGTH / 2);
    return (this.turn = { id, lastRevision, headRevision: table.revision });
  }

  private writeRun(turn: Turn, sorted: Parameters<typeof writeRun>[0]): Promise<Run> {
    return writeRun(sorted, (text) => this.append(turn, PAGE_KEY, text));
  }

  private async writeHead(turn: Turn, runs: Run[], change: number): Promise<void> {
    const id = this.table.head.id || turn.id;
    const head = { id, change, runs: runs.filter(({ rows }) => rows > 0) };
    turn.headRevision = await this.append(turn, HEAD_KEY, JSON.stringify(head));
    this.table.adopt(head, turn.headRevision);
  }

  private append(turn: Turn, key: string, text: string): Promise<number> {
    return this.appends.run(async () => {
      if (turn !== this.turn) throw new Overtaken();
      if (await this.log.append(key, encodePage(turn.id, text), turn.lastRevision))
        return ++turn.lastRevision;
      if (turn === this.turn) this.turn = undefined;
      throw new Overtaken();
    });
  }
}

export function liveBytesOf(runs: readonly Run[]): number {
  return runs.reduce((sum, { bytes }) => sum + bytes, 0);
}

/** The newest runs, down to the last that is at most a third of those before it. So a row is rewritten a few times. */
function dueAmong(runs: readonly Run[], streamBytes: number): readonly Run[] {
  if (streamBytes > 2 * liveBytesOf(runs) + GARBAGE_BYTES) return runs;
  let [count, newerRows] = [0, 0];
  for (const [at, { rows }] of runs.entries()) {
    if (rows * 3 <= newerRows) count = at + 1;
    newerRows += rows;
  }
  return count >= MERGED_RUNS_MIN ? runs.slice(0, count) : [];
}

async function* withoutRemovals(sorted: AsyncIterable<Row[]>): AsyncGenerator<Row[]> {
  for await (const rows of sorted) yield rows.filter(([, value]) => value !== REMOVED);
}

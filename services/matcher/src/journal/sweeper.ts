import { Limiter } from "@dunlin/runtime";
import { nextDueAtMs, type PartitionState } from "@dunlin/store";
import { shardOfKey } from "@dunlin/topic";
import { isConnectorGroup, type CallRequest, type SessionRecord } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import { askAnEdge, type Chore } from "./chores.ts";
import { Deadlines } from "./deadlines.ts";

/** They move through the edge and the journal together, and a CONNECT waits behind them at each step. */
const CHORES_AT_ONCE = 48;
const RETRY_MS = 5000;

/** A session's time offline, as its record dates it and as we have watched it. */
interface Absence {
  readonly offlineSinceMs: number;
  /** By the monotonic clock. */
  readonly seenSinceMs: number;
}

/**
 * Notices what is due for a partition's sessions and groups when no connection is there to see to
 * it: a will, an expiry, a cleanup. An edge does the work.
 */
export class Sweeper {
  private readonly deadlines: Deadlines;
  private readonly limiter = new Limiter(CHORES_AT_ONCE);
  private readonly queued = new Set<string>();
  private readonly absences = new Map<string, Absence>();
  /** The inboxes whose sessions an edge has been asked to end. */
  private readonly ending = new Set<number>();

  constructor(
    private readonly cluster: Cluster,
    private readonly state: Pick<PartitionState, "sessions" | "groups">,
  ) {
    this.deadlines = new Deadlines(cluster.scope);
  }

  /** Call at the start, and whenever an edge has left. */
  sweep(): void {
    for (const [key, { record }] of this.state.sessions) this.onSession(key, record);
    for (const [key, { record }] of this.state.groups) {
      if (isConnectorGroup(record)) continue;
      const { dispatcher, tenant, shareName, filter } = record;
      if (dispatcher !== undefined && this.cluster.membership.has(dispatcher.edge)) continue;
      this.enqueue(key, "tendGroup", () => ({ tenant, shareName, filter }));
    }
  }

  onSession(key: string, record: SessionRecord | undefined): void {
    const { membership, scope } = this.cluster;
    this.deadlines.clear(key);
    const absence = this.noteAbsence(key, record);
    // Our roster is never older than one by which an edge has written to the journal.
    if (record === undefined || (record.owner && membership.has(record.owner.edge))) return;
    const offlineForMs = (): number =>
      absence ? scope.clock.monotonicMs() - absence.seenSinceMs : 0;
    const { offlineSinceMs } = record;
    const tend = (): void =>
      this.enqueue(key, "tendSession", () => ({
        session: key,
        offlineSinceMs,
        offlineForMs: offlineForMs(),
      }));
    if (record.owner !== undefined) return tend();
    // Whichever is further on, so that a clock that steps back delays nothing.
    const nowMs = Math.max(scope.clock.nowMs(), (offlineSinceMs ?? 0) + offlineForMs());
    this.deadlines.setAfter(key, nextDueAtMs(record) - nowMs, tend);
  }

  endOverflowing(session: string, inbox: number): void {
    if (this.ending.has(inbox)) return;
    this.ending.add(inbox);
    this.enqueue(
      session,
      "endOverflowing",
      () => ({ session, inbox }),
      () => this.ending.delete(inbox),
    );
  }

  /** Only for a persistent session with a deadline. */
  private noteAbsence(key: string, record: SessionRecord | undefined): Absence | undefined {
    if (record?.offlineSinceMs === undefined || !record.state || nextDueAtMs(record) === Infinity) {
      return void this.absences.delete(key);
    }
    const { offlineSinceMs } = record;
    if (this.absences.get(key)?.offlineSinceMs !== offlineSinceMs) {
      this.absences.set(key, {
        offlineSinceMs,
        seenSinceMs: this.cluster.scope.clock.monotonicMs(),
      });
    }
    return this.absences.get(key);
  }

  private enqueue<Name extends Chore>(
    key: string,
    chore: Name,
    request: () => CallRequest<Name>,
    onEnded?: () => void,
  ): void {
    const { scope } = this.cluster;
    const name = `${chore} ${key}`;
    if (this.queued.has(name)) return onEnded?.();
    this.queued.add(name);
    const done = this.limiter.run(async () => {
      this.queued.delete(name);
      scope.signal.throwIfAborted();
      await askAnEdge(this.cluster, shardOfKey(key), chore, request);
    });
    done.finally(onEnded).catch((error: unknown) => {
      if (scope.isOver) return;
      scope.log.warn({ chore, cause: String(error) }, "a cleanup failed; it will be retried");
      this.deadlines.setAfter(name, RETRY_MS, () => this.enqueue(key, chore, request));
    });
  }
}

import { coalesced } from "@dunlin/runtime";
import type { Partition } from "@dunlin/store";
import type { Spans } from "@dunlin/telemetry";
import { MOVED, type Moved } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import { Deadlines } from "./deadlines.ts";
import { StoredRoutes } from "./stored-routes.ts";
import { Sweeper } from "./sweeper.ts";
import { traceDrop } from "./traced-drops.ts";

const REPORT_GAP_MS = 200;

/** A partition that this matcher owns, with all that must be done for it when nobody asks. */
export class ServedPartition {
  readonly routes: StoredRoutes;
  readonly sweeper: Sweeper;
  private readonly expiries: Deadlines;
  private readonly unanswered = new Set<(moved: Moved) => void>();

  /** The cluster's scope is the partition's own, and ends when it is given up. */
  constructor(
    readonly cluster: Cluster,
    spans: Spans,
    readonly number: number,
    term: number,
    readonly partition: Partition,
  ) {
    const { scope } = cluster;
    const { state, journal } = partition;
    this.sweeper = new Sweeper(cluster, state);
    this.routes = new StoredRoutes(cluster, number, term, journal);
    this.expiries = new Deadlines(scope);
    scope.onEnd(() => this.unanswered.forEach((resolve) => resolve(MOVED)));
    if (partition.isReadOnly) return;
    partition.serve({
      onSession: (key, record) => this.sweeper.onSession(key, record),
      onRetained: (key) => this.expireRetained(key),
      onUnannounced: () => this.routes.announceSoon(),
      onDropped: () => scope.spawn(this.reportDropped()),
      onSessionFull: (session, inbox) => this.sweeper.endOverflowing(session, inbox),
      onTracedDrop: (...drop) => traceDrop(spans, ...drop),
      earliestNowMs: () => this.earliestNowMs(),
    });
    for (const key of state.retained.byKey.keys()) this.expireRetained(key);
    this.sweeper.sweep();
    this.routes.announceSoon();
  }

  /** Gives an answer once what it shows is stored, or MOVED if the partition is given up first. */
  answer<T>(find: () => T | Promise<T>): Promise<T | Moved> {
    return new Promise((resolve, reject) => {
      if (this.cluster.scope.isOver) return resolve(MOVED);
      this.unanswered.add(resolve);
      const settled = async (): Promise<T> => {
        const found = await find();
        await this.partition.journal.settled();
        return found;
      };
      void settled()
        .then(resolve, reject)
        .then(() => this.unanswered.delete(resolve));
    });
  }

  onEdgeLoss(): void {
    if (this.partition.isReadOnly) return;
    this.partition.forgetDeadEdges();
    this.sweeper.sweep();
  }

  /** With no edge, there is no clock to check this one by. */
  private async earliestNowMs(): Promise<number> {
    const { mesh, scope } = this.cluster;
    const times = await mesh.callEdges("readClock", null);
    return times.length === 0 ? 0 : Math.min(scope.clock.nowMs(), ...times);
  }

  private expireRetained(key: string): void {
    const expiresAtMs = this.partition.state.retained.byKey.get(key)?.expiresAtMs;
    if (!expiresAtMs) return this.expiries.clear(key);
    this.expiries.set(key, expiresAtMs, () => this.partition.clearRetained(key));
  }

  /** Edges keep the metrics and write the log. One report is under way at a time. */
  private readonly reportDropped = coalesced(async (): Promise<void> => {
    const { mesh } = this.cluster;
    const dropped = this.partition.overflows.takeDropped();
    if (dropped.length > 0) await mesh.callAny("edges", 0, "reportOverflows", dropped);
    const expired = this.partition.expiry.takeExpired();
    if (expired.length > 0) await mesh.callAny("edges", 0, "reportExpired", expired);
    await this.cluster.scope.sleep(REPORT_GAP_MS);
  });
}

import { coalesced, Limiter } from "@dunlin/runtime";
import { nextDueAtMs, type Entry, type SessionRecord, type Store } from "@dunlin/store";
import { shardOfKey } from "@dunlin/topic";
import { keys, type CallRequest } from "@dunlin/wire";
import { askAnEdge, type Chore } from "./chores.ts";
import type { Cluster } from "./cluster.ts";
import { Deadlines } from "./deadlines.ts";

const CHORES_AT_ONCE = 128;
const RETRY_MS = 5000;

/** A session's time offline, as its record dates it and as we have watched it. */
interface Absence {
  readonly offlineSinceMs: number;
  /** By the monotonic clock. */
  readonly seenSinceMs: number;
}

/**
 * Notices what is due for the sessions and groups in this matcher's shards when no connection is
 * there to see to it: a will, an expiry, a cleanup. An edge does the work.
 */
export class Sweeper {
  private readonly deadlines: Deadlines;
  private readonly limiter = new Limiter(CHORES_AT_ONCE);
  private readonly queued = new Set<string>();
  private readonly absences = new Map<string, Absence>();

  constructor(
    private readonly cluster: Cluster,
    private readonly store: Pick<Store, "sessions" | "subscriptions" | "groups">,
  ) {
    const { scope, membership } = cluster;
    this.deadlines = new Deadlines(scope);
    const follower = store.sessions.bucket.follow(
      (entry) => this.onSession(entry),
      (key) => scope.spawn(this.onRemoval(key)),
    );
    // Connected sessions cost no memory here, so after an edge dies it takes another pass over the bucket.
    membership.onChange((roster, previous) => {
      if (roster.epoch === previous.epoch && previous.edges.every((id) => membership.has(id)))
        return;
      follower.restart();
      scope.spawn(this.sweepGroups());
    });
    scope.spawn(this.sweepGroups());
  }

  private onSession(entry: Entry): void {
    const { key } = entry;
    this.deadlines.clear(key);
    if (!this.owns(key)) return void this.absences.delete(key);
    const inbox = keys.inboxOfDiscard(key);
    if (inbox !== undefined) return this.enqueue(key, "discardInbox", () => inbox);

    const record = this.store.sessions.decode(entry).value;
    const absence = this.noteAbsence(key, record);
    const offlineForMs = (): number =>
      absence ? this.cluster.scope.clock.monotonicMs() - absence.seenSinceMs : 0;
    const { offlineSinceMs } = record;
    const tend = (): void =>
      this.enqueue(key, "tendSession", () => ({
        session: key,
        offlineSinceMs,
        offlineForMs: offlineForMs(),
      }));
    if (record.owner !== undefined) return this.whenDead(record.owner, tend);
    // Whichever is further on, so that a clock that steps back delays nothing.
    const nowMs = Math.max(
      this.cluster.scope.clock.nowMs(),
      (offlineSinceMs ?? 0) + offlineForMs(),
    );
    this.deadlines.setAfter(key, nextDueAtMs(record) - nowMs, tend);
  }

  /** An operator has deleted the record with NATS's own tools, which left the rest behind. */
  private async onRemoval(key: string): Promise<void> {
    this.deadlines.clear(key);
    this.absences.delete(key);
    if (!this.owns(key) || keys.inboxOfDiscard(key) !== undefined) return;
    const { subscriptions, sessions } = this.store;
    const found = await subscriptions.bucket.keys(keys.subscriptionsOf(`${key}.*`));
    // Read second: a new session has its record before it has a subscription.
    const current = (await sessions.get(key))?.value.state?.inbox;
    for (const inbox of new Set(found.map(keys.inboxOfSubscription))) {
      if (inbox !== current) this.enqueue(keys.discard(inbox), "discardInbox", () => inbox);
    }
  }

  /** Only for a stored session with a deadline. When it ends, its last record has no state. */
  private noteAbsence(key: string, record: SessionRecord): Absence | undefined {
    const { offlineSinceMs, state } = record;
    if (offlineSinceMs === undefined || state === undefined || nextDueAtMs(record) === Infinity) {
      return void this.absences.delete(key);
    }
    if (this.absences.get(key)?.offlineSinceMs !== offlineSinceMs) {
      this.absences.set(key, {
        offlineSinceMs,
        seenSinceMs: this.cluster.scope.clock.monotonicMs(),
      });
    }
    return this.absences.get(key);
  }

  private readonly sweepGroups = coalesced(() =>
    this.store.groups.bucket.scan({
      onEntry: (entry) => {
        if (!this.owns(entry.key)) return;
        const { dispatcher, tenant, shareName, filter } = this.store.groups.decode(entry).value;
        const tend = (): void =>
          this.enqueue(entry.key, "tendGroup", () => ({ tenant, shareName, filter }));
        if (dispatcher === undefined) tend();
        else this.whenDead(dispatcher, tend);
      },
    }),
  );

  private whenDead(holder: { edge: string; rosterRevision: number }, act: () => void): void {
    const { membership, scope } = this.cluster;
    if (membership.has(holder.edge)) return;
    scope.spawn(
      membership.isAlive(holder.edge, holder.rosterRevision).then((isAlive) => isAlive || act()),
    );
  }

  private owns(key: string): boolean {
    return this.cluster.membership.ownsShard(shardOfKey(key));
  }

  private enqueue<Name extends Chore>(
    key: string,
    chore: Name,
    request: () => CallRequest<Name>,
  ): void {
    const name = `${chore} ${key}`;
    if (this.queued.has(name)) return;
    this.queued.add(name);
    const done = this.limiter.run(async () => {
      this.queued.delete(name);
      await askAnEdge(this.cluster, shardOfKey(key), chore, request);
      // An ended session's last record can be erased before the follower has seen it.
      if (this.absences.has(key) && !(await this.store.sessions.get(key)))
        this.absences.delete(key);
    });
    done.catch((error: unknown) => {
      if (this.cluster.scope.isOver) return;
      this.cluster.scope.log.warn(
        { chore, cause: String(error) },
        "a cleanup failed; it will be retried",
      );
      this.deadlines.setAfter(name, RETRY_MS, () => this.enqueue(key, chore, request));
    });
  }
}

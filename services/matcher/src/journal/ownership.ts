import { withLeaver, withNextTerm, withOwner } from "@dunlin/cluster";
import { batched, deferred, Queue, Scope, StartupError } from "@dunlin/runtime";
import {
  Loader,
  Partition,
  type EdgeLinks,
  type RecordCache,
  type Room,
  type Storage,
} from "@dunlin/store";
import { FormatError, type MemberId } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import { ServedPartition } from "./served.ts";

/** Processes that are stopped together get their signals within this time. */
const SIGNAL_SPREAD_MS = 100;
const POLL_MS = 20;
/** After NATS has refused a record, that partition refuses messages for this long. */
const STORE_FULL_MS = 2000;

export interface OwnershipDeps {
  readonly cluster: Cluster;
  readonly storage: Pick<Storage, "journals" | "retained" | "groups">;
  readonly payloadBytesMax: number;
  readonly room: Room;
  readonly cache: RecordCache;
  readonly prepared: Promise<void>;
  onServing(): void;
}

/** One partition, from when this matcher becomes its heir until it is neither heir nor owner. */
class Tenure {
  /** Set once the roster names us. */
  term: number | undefined;
  /** Resolves with undefined if it ends first. */
  readonly serving = deferred<ServedPartition | undefined>();
  /** Batches that came while we were taking over. The edges' credit bounds them. */
  readonly early = new Queue<[MemberId, Buffer]>();

  /** `isRepeat`: it follows one of our own, which ended at a refused record. */
  constructor(
    readonly scope: Scope,
    readonly isRepeat: boolean,
  ) {
    scope.onEnd(() => this.serving.resolve(undefined));
  }
}

/** Takes and gives up partitions as the roster says. */
export class Ownership {
  readonly served = new Map<number, ServedPartition>();
  private readonly tenures = new Map<number, Tenure>();
  /** For each partition, when NATS last refused one of its records. */
  private readonly refusedAtMs = new Map<number, number>();
  private readonly claim: (partition: number) => Promise<void>;

  constructor(private readonly deps: OwnershipDeps) {
    const { scope, membership, mesh } = deps.cluster;
    this.claim = batched(scope.clock, (loaded: number[]) =>
      membership.changeRoster((roster) => withOwner(roster, membership.id, loaded)),
    );
    mesh.takeTraffic({ onJournal: (...batch) => this.receive(...batch) });
    mesh.serve({ followRoster: () => null });
    membership.onChange(() => this.followRoster());
    membership.onEdgeLoss(() => this.served.forEach((each) => each.onEdgeLoss()));
    scope.onEnd(() => [...this.tenures.keys()].forEach((partition) => this.giveUp(partition)));
    deps.prepared.catch((error: unknown) => this.fail(error));
    this.followRoster();
  }

  /** Whether it serves all that it should. */
  get isSettled(): boolean {
    return this.served.size === this.tenures.size;
  }

  /** Undefined if the partition is not ours, or stops being so first. */
  whenServed(
    partition: number,
  ): ServedPartition | Promise<ServedPartition | undefined> | undefined {
    const tenure = this.tenures.get(partition);
    return (
      this.served.get(partition) ??
      (tenure?.term === undefined ? undefined : tenure.serving.promise)
    );
  }

  /** Goes on serving until the heirs have loaded, so that each partition pauses only briefly. */
  async handOver(): Promise<void> {
    const { scope, membership, mesh } = this.deps.cluster;
    await membership.changeRoster((roster) => withLeaver(roster, membership.id));
    const isLast = (): boolean =>
      membership.roster.matchers.length === membership.roster.leaving.length;
    while (this.tenures.size > 0) {
      await scope.sleep(isLast() ? SIGNAL_SPREAD_MS : POLL_MS);
      // An edge that is stopping too needs an owner to let go of its sessions.
      if (isLast() && !(await mesh.callEdges("isDraining", null)).includes(true)) return;
    }
  }

  private followRoster(): void {
    const { scope, membership } = this.deps.cluster;
    membership.roster.partitions.forEach(({ owner, term, heir }, partition) => {
      const isOwner = owner === membership.id;
      const known = this.tenures.get(partition)?.term;
      const isOver =
        known === undefined ? !isOwner && heir !== membership.id : !isOwner || known !== term;
      if (isOver) this.giveUp(partition);
      if ((!isOwner && heir !== membership.id) || scope.isOver) return;
      let tenure = this.tenures.get(partition);
      if (tenure === undefined) {
        const own = new Scope({ ...scope, log: scope.log.child({ partition }) });
        this.tenures.set(partition, (tenure = new Tenure(own, isOwner)));
        this.takeOver(partition, tenure).catch((error: unknown) => own.isOver || this.fail(error));
      }
      if (isOwner) tenure.term = term;
    });
  }

  private async takeOver(partition: number, tenure: Tenure): Promise<void> {
    const { cluster, storage, payloadBytesMax, room, cache, prepared } = this.deps;
    const { membership, mesh } = cluster;
    const { scope } = tenure;
    await prepared;
    const log = storage.journals[partition]!;
    const loader = new Loader(log);
    const startedAtMs = scope.clock.monotonicMs();
    await loader.catchUp();
    // A matcher that is silent would hold us up below, by when the owner has stopped serving.
    if (tenure.term === undefined) await this.tellMatchers();
    while (tenure.term === undefined) {
      scope.signal.throwIfAborted();
      await this.claim(partition);
    }
    const claimedAtMs = scope.clock.monotonicMs();
    // The fence stops an earlier owner's writes. This stops its answers to questions.
    await this.tellMatchers();
    const { term } = tenure;
    const owned = await Partition.takeOver(
      {
        scope,
        log,
        payloadBytesMax,
        buckets: storage,
        number: partition,
        room,
        cache,
        links: this.linksFor(partition, term),
        isStoreFull: () => this.isStoreFull(partition),
        onRefused: () => this.onRefused(partition, term),
        onFailure: (error) => scope.spawn(this.onFailure(scope, error)),
      },
      loader,
    );
    scope.signal.throwIfAborted();
    // The load may have outlasted the time for which we were to refuse.
    if (tenure.isRepeat) this.refusedAtMs.set(partition, scope.clock.monotonicMs());
    const served = new ServedPartition({ scope, membership, mesh }, partition, term, owned);
    this.served.set(partition, served);
    for (const [edge, batch] of tenure.early.takeAll()) owned.receive(edge, batch);
    tenure.serving.resolve(served);
    this.deps.onServing();
    const loadedMs = Math.round(claimedAtMs - startedAtMs);
    const pausedMs = Math.round(scope.clock.monotonicMs() - claimedAtMs);
    scope.log.info(
      { term, sessions: owned.state.sessions.size, loadedMs, pausedMs },
      "a partition is served",
    );
  }

  private tellMatchers(): Promise<unknown> {
    const { membership, mesh } = this.deps.cluster;
    return Promise.all(membership.roster.matchers.map((id) => mesh.call(id, "followRoster", null)));
  }

  private isStoreFull(partition: number): boolean {
    const refusedAtMs = this.refusedAtMs.get(partition) ?? -Infinity;
    return this.deps.cluster.scope.clock.monotonicMs() - refusedAtMs < STORE_FULL_MS;
  }

  /**
   * Acknowledgements and cleaning, which could make room, wait behind the refused record. So we drop
   * all that is not stored, and refuse the messages among it when the edges send it again.
   */
  private onRefused(partition: number, term: number): void {
    const { scope, membership } = this.deps.cluster;
    const isNews = this.served.has(partition) && !this.isStoreFull(partition);
    this.refusedAtMs.set(partition, scope.clock.monotonicMs());
    if (isNews)
      scope.spawn(membership.changeRoster((roster) => withNextTerm(roster, partition, term)));
  }

  private giveUp(partition: number): void {
    this.tenures.get(partition)?.scope.end();
    this.tenures.delete(partition);
    this.served.delete(partition);
  }

  /** A batch of another term is passed over. Its edge sends it again when it sees the roster. */
  private receive(edge: MemberId, partition: number, term: number, batch: Buffer): void {
    const tenure = this.tenures.get(partition);
    if (tenure?.term !== term) return;
    const served = this.served.get(partition);
    if (served === undefined) tenure.early.push([edge, batch]);
    else served.partition.receive(edge, batch);
  }

  private linksFor(partition: number, term: number): EdgeLinks {
    const { membership, mesh } = this.deps.cluster;
    return {
      has: (edge) => membership.has(edge),
      send: (edge, outputs) => mesh.link(edge)?.journal(partition, term, outputs),
      admits: (edge, waiter) => mesh.link(edge)?.admits(waiter) ?? false,
    };
  }

  /** It is no fault if a successor has fenced us out, which the roster then shows. */
  private async onFailure(tenure: Scope, error: unknown): Promise<void> {
    await this.deps.cluster.membership.refresh();
    if (!tenure.isOver) this.fail(error);
  }

  /** Our state may be ahead of the journal, so we begin again, unless the same would happen then. */
  private fail(error: unknown): void {
    const { scope } = this.deps.cluster;
    if (error instanceof StartupError) return scope.fail(error);
    if (error instanceof FormatError)
      return scope.fail(new StartupError(`The store cannot be opened: ${error.message}.`));
    if (scope.isOver) return;
    scope.log.error({ err: error }, "a partition failed; this process rejoins under a new id");
    scope.end();
  }
}

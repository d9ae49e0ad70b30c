import { membersOf, withLeaver, withOwner } from "@dunlin/cluster";
import { batched, deferred, Queue, Scope, StartupError } from "@dunlin/runtime";
import {
  Partition,
  StoreRefusal,
  type EdgeLinks,
  type Log,
  type RecordCache,
  type Room,
  type Storage,
} from "@dunlin/store";
import type { Spans } from "@dunlin/telemetry";
import { FormatError, isDamage, type MemberId, type PartitionNews } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import type { Integrity } from "./integrity.ts";
import { ServedPartition } from "./served.ts";

/** Processes that are stopped together get their signals within this time. */
const SIGNAL_SPREAD_MS = 100;
const POLL_MS = 20;
/** After NATS has refused a record, its partition refuses messages for this long, and these many loads. */
const REFUSING_MS = 2000;
const REFUSING_LOADS = 4;

export interface OwnershipDeps {
  readonly cluster: Cluster;
  readonly storage: Pick<Storage, "journals" | "retained" | "groups">;
  readonly payloadBytesMax: number;
  readonly room: Room;
  readonly cache: RecordCache;
  readonly spans: Spans;
  readonly integrity: Integrity;
  readonly prepared: Promise<void>;
  isDiskLow(): boolean;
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
  refusingUntilMs = Infinity;

  /** `refusal`: it follows one of our own, which ended when NATS refused a record with these words. */
  constructor(
    readonly scope: Scope,
    readonly refusal?: string,
  ) {
    scope.onEnd(() => this.serving.resolve(undefined));
  }
}

/** Takes and gives up partitions as the roster says. */
export class Ownership {
  readonly served = new Map<number, ServedPartition>();
  private readonly tenures = new Map<number, Tenure>();
  private readonly claim: (partition: number) => Promise<void>;

  constructor(private readonly deps: OwnershipDeps) {
    const { scope, membership, mesh } = deps.cluster;
    this.claim = batched(scope.clock, (loaded: number[]) =>
      membership.changeRoster((roster) => withOwner(roster, membership.id, loaded)),
    );
    mesh.takeTraffic({ onJournal: (...batch) => this.receive(...batch) });
    mesh.serve({ followRoster: () => null });
    membership.onChange(() => {
      this.followRoster();
      for (const [number, { partition }] of this.served)
        if (partition.journal.stall !== undefined) queueMicrotask(() => this.tellStall(number));
    });
    membership.onEdgeLoss(() => this.served.forEach((each) => each.onEdgeLoss()));
    scope.onEnd(() => [...this.tenures.keys()].forEach((partition) => this.giveUp(partition)));
    deps.prepared.catch((error: unknown) => this.fail(error));
    this.followRoster();
  }

  /** Whether it serves all that it can. One that it reloads is only pausing. */
  get isSettled(): boolean {
    return [...this.tenures].every(
      ([at, { refusal, term }]) =>
        this.served.has(at) ||
        refusal ||
        (term === undefined && this.deps.integrity.isUnloadable(at)),
    );
  }

  get stalledCount(): number {
    return [...this.served.values()].filter(({ partition }) => partition.journal.stall).length;
  }

  /** Why some partition takes no messages, though Dunlin's own limits would let it. */
  get lackOfRoom(): string | undefined {
    const causes = [...this.tenures.keys()].map((partition) => this.refusalIn(partition));
    return causes.find((cause) => cause !== undefined) ?? this.lackOfDisk;
  }

  /** The same, for one partition that is served. */
  lackOfRoomIn(partition: number): string | undefined {
    return this.refusalIn(partition) ?? this.lackOfDisk;
  }

  private get lackOfDisk(): string | undefined {
    return this.deps.isDiskLow() ? "the data folder's disk is full" : undefined;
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
      const tenure = this.tenures.get(partition) ?? this.begin(partition);
      if (isOwner) tenure.term = term;
    });
  }

  private begin(partition: number, refusal?: string): Tenure {
    const { scope } = this.deps.cluster;
    const own = new Scope({ ...scope, log: scope.log.child({ partition }) });
    const tenure = new Tenure(own, refusal);
    this.tenures.set(partition, tenure);
    this.takeOver(partition, tenure).catch((error: unknown) => own.isOver || this.fail(error));
    return tenure;
  }

  private async takeOver(partition: number, tenure: Tenure): Promise<void> {
    const { cluster, storage, integrity, prepared } = this.deps;
    const { membership, mesh } = cluster;
    const { scope } = tenure;
    await prepared;
    const log = storage.journals[partition]!;
    const startedAtMs = scope.clock.monotonicMs();
    const loader = await integrity.load(partition, log, scope);
    if (loader === undefined) await this.onDamage(partition, log, tenure);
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
    const deps = this.depsOf(partition, term, tenure);
    const owned = loader
      ? await Partition.takeOver(deps, loader, tenure.refusal !== undefined)
      : await Partition.readOnly(deps, await integrity.salvage(partition, log));
    scope.signal.throwIfAborted();
    const nowMs = scope.clock.monotonicMs();
    tenure.refusingUntilMs = nowMs + REFUSING_MS + REFUSING_LOADS * (nowMs - startedAtMs);
    const served = new ServedPartition(
      { scope, membership, mesh },
      this.deps.spans,
      partition,
      term,
      owned,
    );
    this.served.set(partition, served);
    if (owned.journal.stall !== undefined) {
      const cause = owned.journal.stall;
      scope.log.warn(
        { cause },
        "NATS has no room for a journal, so only clean sessions are served",
      );
      this.tellStall(partition);
    }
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

  private depsOf(
    partition: number,
    term: number,
    tenure: Tenure,
  ): Parameters<typeof Partition.takeOver>[0] {
    const { storage, payloadBytesMax, room, cache } = this.deps;
    const { scope } = tenure;
    return {
      scope,
      log: storage.journals[partition]!,
      payloadBytesMax,
      buckets: storage,
      number: partition,
      room,
      cache,
      links: this.linksFor(partition, term),
      isStoreFull: () => this.refusalIn(partition) !== undefined,
      isDiskLow: () => this.deps.isDiskLow(),
      onCaughtUp: () => {
        scope.log.info("NATS has room for a journal again");
        tenure.refusingUntilMs = -Infinity;
        this.tellStall(partition);
      },
      onFailure: (error) =>
        error instanceof StoreRefusal
          ? this.reload(partition, error.message)
          : scope.spawn(this.onFailure(partition, scope, error)),
    };
  }

  /** Resolves when the partition is ours to hold. An owner that stays may have it whole in memory. */
  private async onDamage(partition: number, log: Log, tenure: Tenure): Promise<void> {
    const { scope, membership } = this.deps.cluster;
    const healed = this.deps.integrity.whenHealed(partition, log, tenure.scope).then(() => {
      tenure.scope.log.info("a damaged journal can be loaded again");
      // The shards have the routes of the salvaged state, and only a rejoin has them ask afresh.
      if (tenure.term !== undefined) return scope.end();
      this.giveUp(partition);
      this.followRoster();
    });
    tenure.scope.spawn(healed);
    for (;;) {
      const { partitions, leaving } = membership.roster;
      const { owner } = partitions[partition]!;
      if (owner === undefined || owner === membership.id || leaving.includes(owner)) return;
      await membership.nextChange();
      tenure.scope.signal.throwIfAborted();
    }
  }

  private tellMatchers(): Promise<unknown> {
    const { membership, mesh } = this.deps.cluster;
    return Promise.all(membership.roster.matchers.map((id) => mesh.call(id, "followRoster", null)));
  }

  private refusalIn(partition: number): string | undefined {
    const tenure = this.tenures.get(partition)!;
    const isRefusing = tenure.scope.clock.monotonicMs() < tenure.refusingUntilMs;
    return (
      this.served.get(partition)?.partition.journal.stall ??
      (isRefusing ? tenure.refusal : undefined)
    );
  }

  /**
   * Our state is ahead of a journal that takes no more. So we begin again from what is stored, and run
   * the unanswered batches again, refusing their messages. The roster may be as full, and is left alone.
   */
  private reload(partition: number, cause: string): void {
    const { term, scope } = this.tenures.get(partition)!;
    const { unanswered } = this.served.get(partition)!.partition;
    scope.log.warn({ cause }, "NATS has no room for a journal's record, so messages are refused");
    this.tell(partition, "reloading");
    this.giveUp(partition);
    const tenure = this.begin(partition, cause);
    tenure.term = term;
    for (const batch of unanswered) tenure.early.push(batch);
  }

  private tellStall(partition: number): void {
    const journal = this.served.get(partition)?.partition.journal;
    if (journal) this.tell(partition, journal.stall === undefined ? "caughtUp" : "stalled");
  }

  /** It travels on the same links as the partition's answers, and so in order with them. */
  private tell(partition: number, news: PartitionNews): void {
    const { scope, membership, mesh } = this.deps.cluster;
    const { roster } = membership;
    const request = { partition, term: this.tenures.get(partition)!.term!, news };
    for (const member of membersOf(roster).filter((id) => !roster.matchers.includes(id)))
      scope.spawn(mesh.call(member, "partitionNews", request));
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
  private async onFailure(partition: number, tenure: Scope, error: unknown): Promise<void> {
    await this.deps.cluster.membership.refresh();
    // If NATS has cut the journal short under us, this is how the next owner will know.
    const served = tenure.isOver ? undefined : this.served.get(partition);
    if (served !== undefined) await this.deps.integrity.markEnd(served);
    if (!tenure.isOver) this.fail(error);
  }

  /** Our state may be ahead of the journal, so we begin again, unless the same would happen then. */
  private fail(error: unknown): void {
    const { scope } = this.deps.cluster;
    if (error instanceof StartupError) return scope.fail(error);
    // Damage is met again by the next load, which then holds the partition read-only.
    if (!isDamage(error) && error instanceof FormatError)
      return scope.fail(new StartupError(`The store cannot be opened: ${error.message}.`));
    if (scope.isOver) return;
    scope.log.error({ err: error }, "a partition failed; this process rejoins under a new id");
    scope.end();
  }
}

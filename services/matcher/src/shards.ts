import type { Member } from "@dunlin/cluster";
import { coalesced } from "@dunlin/runtime";
import type { Store } from "@dunlin/store";
import type { Metric } from "@dunlin/telemetry";
import { shardOfFilter } from "@dunlin/topic";
import { MOVED, type EdgeRoute, type MemberId, type Moved } from "@dunlin/wire";
import { keptShards, ownershipOf, type Ownership } from "./owned-shards.ts";
import { RouteTrie, type Subscriber } from "./route-trie.ts";
import { StoredRoutes } from "./stored-routes.ts";

/** This matcher's shards of the trie. It rebuilds those that it gains, and answers only when whole. */
export class Shards {
  private readonly trie = new RouteTrie();
  private readonly stored: StoredRoutes;
  /** One object serves all of an edge's filters. */
  private readonly edgeSubscribers = new Map<MemberId, Subscriber>();
  private whole: Ownership = new Map();
  private wholeEpoch = -1;
  private lookupCount = 0;

  constructor(
    private readonly node: Member,
    store: Store,
  ) {
    const { membership, mesh, scope } = node;
    this.stored = new StoredRoutes(node, store, this.trie);
    membership.onEdgeLoss(() => this.forgetDeadEdges());
    membership.onChange((roster, previous) => {
      if (roster.epoch !== previous.epoch) scope.spawn(this.rebuild());
    });
    scope.spawn(this.rebuild());

    mesh.serve({
      lookUp: async ({ epoch, topics, traces }) => {
        const spans = traces.map((trace) => node.spans.begin(trace, "match", "server"));
        const answer = await this.during(epoch, () => this.trie.match(topics));
        this.lookupCount += topics.names.length;
        for (const span of spans) span.end(answer === MOVED ? "moved" : undefined);
        return answer;
      },
      hasFilterUnder: ({ epoch, tenant, level }) =>
        this.during(epoch, () => this.trie.hasFilterUnder(tenant, level)),
      changeRoutes: ({ epoch, changes }, edge) =>
        this.during(epoch, () => {
          for (const [route, isWanted] of changes) this.change(edge, route, isWanted);
          return null;
        }),
      loadSubscriptions: async ({ epoch }) => {
        await this.stored.caughtUp();
        return this.during(epoch, () => null);
      },
      isGroupStored: async ({ epoch, filter, group }) => {
        await this.stored.caughtUp();
        return this.during(epoch, () => this.trie.storedQos(...filter, group) > 0);
      },
    });
  }

  get isWhole(): boolean {
    return this.wholeEpoch === this.node.membership.roster.epoch;
  }

  get filterCount(): number {
    return this.trie.filterCount;
  }

  metrics(): Metric[] {
    return [
      {
        name: "shards",
        help: "Shards of the trie that this matcher holds whole.",
        type: "gauge",
        value: this.whole.size,
      },
      {
        name: "shard_filters",
        help: "Filters in this matcher's shards.",
        type: "gauge",
        value: this.trie.filterCount,
      },
      {
        name: "lookups_total",
        help: "Topics matched for edges.",
        type: "counter",
        value: this.lookupCount,
      },
    ];
  }

  private async during<T>(epoch: number, answer: () => T): Promise<T | Moved> {
    const isCurrent = (): boolean => epoch === this.node.membership.roster.epoch;
    while (isCurrent() && !this.isWhole) await this.rebuild();
    return isCurrent() ? answer() : MOVED;
  }

  private readonly rebuild = coalesced(async (): Promise<void> => {
    if (this.isWhole) return;
    const { roster } = this.node.membership;
    const owned = ownershipOf(roster, this.node.id);
    const kept = keptShards(this.whole, owned);
    const gained = [...owned.keys()].filter((shard) => !kept.has(shard));
    const startedAtMs = this.node.scope.clock.monotonicMs();

    this.stored.narrowTo(kept);
    if (kept.size < this.whole.size) {
      this.trie.removeFilters((tenant, filter) => !kept.has(shardOfFilter(tenant, filter)));
    }
    if (gained.length > 0) {
      // Asking the edges also tells them of this epoch, so none goes on using the old owner.
      await Promise.all(roster.edges.map((edge) => this.gather(edge, gained)));
      await this.stored.widenTo(new Set(owned.keys()));
    }
    this.whole = owned;
    this.wholeEpoch = roster.epoch;
    const tookMs = Math.round(this.node.scope.clock.monotonicMs() - startedAtMs);
    this.node.log.info(
      { epoch: roster.epoch, shards: owned.size, filters: this.trie.filterCount, tookMs },
      "shards are whole",
    );
  });

  private async gather(edge: MemberId, shards: number[]): Promise<void> {
    for (let isFirst = true; ; isFirst = false) {
      const page = await this.node.mesh.call(edge, "listRoutes", { shards, isFirst });
      for (const route of page?.routes ?? []) this.change(edge, route, true);
      if (page?.done !== false) return;
    }
  }

  private change(edge: MemberId, [tenant, filter, group]: EdgeRoute, isWanted: boolean): void {
    if (!this.node.membership.has(edge)) return;
    const subscriber: Subscriber =
      group === null
        ? this.subscriberFor(edge)
        : { key: `${edge} ${group}`, kind: "online-members", edge, group };
    if (isWanted) this.trie.add(tenant, filter, subscriber);
    else this.trie.remove(tenant, filter, subscriber.key);
  }

  private subscriberFor(edge: MemberId): Subscriber {
    const subscriber = this.edgeSubscribers.get(edge) ?? { key: edge, kind: "edge", edge };
    this.edgeSubscribers.set(edge, subscriber);
    return subscriber;
  }

  private forgetDeadEdges(): void {
    const isGone = (edge: MemberId): boolean => !this.node.membership.has(edge);
    this.trie.removeEdges(isGone);
    for (const edge of this.edgeSubscribers.keys())
      if (isGone(edge)) this.edgeSubscribers.delete(edge);
  }
}

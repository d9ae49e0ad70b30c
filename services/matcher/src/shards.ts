import { askPartition } from "@dunlin/cluster";
import { coalesced } from "@dunlin/runtime";
import { gauge, type Metric, type Spans } from "@dunlin/telemetry";
import { shardOfFilter } from "@dunlin/topic";
import {
  keys,
  MOVED,
  TAP,
  type EdgeRoute,
  type MemberId,
  type Moved,
  type StoredRoute,
} from "@dunlin/wire";
import type { Cluster } from "./cluster.ts";
import { keptShards, ownershipOf, type Ownership } from "./owned-shards.ts";
import type { RouteTrie, Subscriber } from "./route-trie.ts";

/** This matcher's shards of the trie. It loads those that it gains, and answers only once it has. */
export class Shards {
  /** One object serves all of an edge's filters. */
  private readonly edgeSubscribers = new Map<MemberId, Subscriber>();
  private loaded: Ownership = new Map();
  private loadedEpoch = -1;
  private lookupCount = 0;

  constructor(
    private readonly cluster: Cluster,
    spans: Spans,
    private readonly trie: RouteTrie,
  ) {
    const { membership, mesh, scope } = cluster;
    membership.onEdgeLoss(() => this.forgetDeadEdges());
    membership.onChange((roster, previous) => {
      if (roster.epoch !== previous.epoch) scope.spawn(this.rebuild());
    });
    scope.spawn(this.rebuild());

    mesh.serve({
      lookUp: async ({ epoch, topics, traces }) => {
        const begun = traces.map((trace) => spans.begin(trace, "match", "server"));
        const answer = await this.inEpoch(epoch, () => this.trie.match(topics));
        this.lookupCount += topics.names.length;
        for (const span of begun) span.end(answer === MOVED ? "moved" : undefined);
        return answer;
      },
      lookUpPatterns: ({ epoch, topics }) =>
        this.inEpoch(epoch, () => this.trie.matchPatterns(topics)),
      hasFilterUnder: ({ epoch, tenant, prefix }) =>
        this.inEpoch(epoch, () => this.trie.hasFilterUnder(tenant, prefix)),
      changeRoutes: ({ epoch, changes }, edge) =>
        this.inEpoch(epoch, () => {
          for (const [route, isWanted] of changes) this.change(edge, route, isWanted);
          return null;
        }),
      changeStoredRoutes: ({ epoch, partition, term, routes }) =>
        this.inEpoch(epoch, () => {
          // A later owner may have announced newer changes already.
          if (membership.roster.partitions[partition]?.term !== term) return null;
          for (const route of routes) this.changeStored(partition, route);
          return null;
        }),
      isGroupStored: ({ epoch, filter, group }) =>
        this.inEpoch(epoch, () => this.trie.storedQos(...filter, group) > 0),
    });
  }

  get isLoaded(): boolean {
    return this.loadedEpoch === this.cluster.membership.roster.epoch;
  }

  metrics(): Metric[] {
    return [
      gauge("shards", "Shards of the trie that this matcher holds whole.", this.loaded.size),
      gauge("shard_filters", "Filters in this matcher's shards.", this.trie.filterCount),
      {
        name: "lookups_total",
        help: "Topics matched for edges.",
        type: "counter",
        value: this.lookupCount,
      },
    ];
  }

  private async inEpoch<T>(epoch: number, answer: () => T): Promise<T | Moved> {
    const isCurrent = (): boolean => epoch === this.cluster.membership.roster.epoch;
    while (isCurrent() && !this.isLoaded) await this.rebuild();
    return isCurrent() ? answer() : MOVED;
  }

  private readonly rebuild = coalesced(async (): Promise<void> => {
    if (this.isLoaded) return;
    const { roster } = this.cluster.membership;
    const owned = ownershipOf(roster, this.cluster.membership.id);
    const kept = keptShards(this.loaded, owned);
    const gained = [...owned.keys()].filter((shard) => !kept.has(shard));
    const startedAtMs = this.cluster.scope.clock.monotonicMs();

    if (kept.size < this.loaded.size) {
      this.trie.removeFilters((tenant, filter) => !kept.has(shardOfFilter(tenant, filter)));
    }
    if (gained.length > 0) {
      // Asking the edges also tells them of this epoch, so none goes on using the old owner.
      await Promise.all(roster.edges.map((edge) => this.loadRoutes(edge, gained)));
      await Promise.all(
        roster.partitions.map((_, partition) => this.loadStored(partition, gained)),
      );
    }
    this.loaded = owned;
    this.loadedEpoch = roster.epoch;
    const tookMs = Math.round(this.cluster.scope.clock.monotonicMs() - startedAtMs);
    this.cluster.scope.log.info(
      { epoch: roster.epoch, shards: owned.size, filters: this.trie.filterCount, tookMs },
      "shards are whole",
    );
  });

  private async loadRoutes(edge: MemberId, shards: number[]): Promise<void> {
    for (let isFirst = true; ; isFirst = false) {
      const page = await this.cluster.mesh.call(edge, "listRoutes", { shards, isFirst });
      for (const route of page?.routes ?? []) this.change(edge, route, true);
      if (page?.done !== false) return;
    }
  }

  private async loadStored(partition: number, shards: number[]): Promise<void> {
    for (let isFirst = true; ; isFirst = false) {
      const page = await askPartition(this.cluster, partition, "listStoredRoutes", {
        shards,
        isFirst,
      });
      for (const route of page.routes) this.changeStored(partition, route);
      if (page.done) return;
    }
  }

  private changeStored(
    partition: number,
    { tenant, filter, inbox, text, subscriber }: StoredRoute,
  ): void {
    const key = text === filter ? `${partition}:${inbox}` : `${partition}:${inbox} ${text}`;
    if (subscriber === undefined) return this.trie.remove(tenant, filter, key);
    const { session, principal, subscription } = subscriber;
    const { shareName, qos, noLocal, retainAsPublished, subscriptionId } = subscription;
    this.trie.add(
      tenant,
      filter,
      shareName === undefined
        ? {
            key,
            kind: "inbox",
            target: [session, inbox, qos, noLocal, retainAsPublished, subscriptionId, principal],
          }
        : {
            key,
            kind: "stored-member",
            group: keys.group(tenant, shareName, filter),
            qos,
            principal,
          },
    );
  }

  private change(edge: MemberId, [tenant, filter, group]: EdgeRoute, isWanted: boolean): void {
    if (!this.cluster.membership.has(edge)) return;
    const subscriber: Subscriber =
      group === null
        ? this.subscriberFor(edge)
        : group === TAP
          ? { key: `${edge} ${group}`, kind: "tap", edge }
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
    const isGone = (edge: MemberId): boolean => !this.cluster.membership.has(edge);
    this.trie.removeEdges(isGone);
    for (const edge of this.edgeSubscribers.keys())
      if (isGone(edge)) this.edgeSubscribers.delete(edge);
  }
}

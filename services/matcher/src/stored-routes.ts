import { batched, coalesced } from "@dunlin/runtime";
import type { Entry, Follower, Store, SubscriptionRecord } from "@dunlin/store";
import { shardOfFilter } from "@dunlin/topic";
import { keys, type ScopedFilter } from "@dunlin/wire";
import { askAnEdge } from "./chores.ts";
import type { Cluster } from "./cluster.ts";
import type { RouteTrie, Subscriber } from "./route-trie.ts";

/** A pass over the trie is costly, so removals that come one by one gather for this long. */
const GATHER_MS = 250;

/** Keeps the trie in step with the subscriptions bucket, so a crash cannot leave them apart. */
export class StoredRoutes {
  private shards: ReadonlySet<number> = new Set();
  private readonly follower: Follower;
  /** Keys that were removed with NATS's own tools, and may still be in the trie. */
  private readonly marked = new Set<string>();
  private readonly announce: (filter: ScopedFilter) => Promise<void>;

  constructor(
    private readonly cluster: Cluster,
    private readonly store: Pick<Store, "subscriptions" | "groups">,
    private readonly trie: RouteTrie,
  ) {
    this.announce = batched(cluster.scope.clock, async (filters: ScopedFilter[]) => {
      await cluster.mesh.callEdges("invalidate", filters);
      await cluster.membership.refresh();
    });
    const { subscriptions } = store;
    this.follower = subscriptions.bucket.follow(
      (entry) => this.apply(subscriptions.decode(entry)),
      (key) => {
        this.marked.add(key);
        cluster.scope.spawn(this.dropMarked());
      },
    );
  }

  narrowTo(shards: ReadonlySet<number>): void {
    this.shards = shards;
  }

  async widenTo(shards: ReadonlySet<number>): Promise<void> {
    this.shards = shards;
    this.follower.restart();
    await this.caughtUp();
  }

  async caughtUp(): Promise<void> {
    await this.follower.caughtUp();
  }

  private apply(entry: Entry<SubscriptionRecord>): void {
    const { tenant, filter, isRemoved } = entry.value;
    this.marked.delete(entry.key);
    const shard = shardOfFilter(tenant, filter);
    if (!this.shards.has(shard)) return;
    if (!isRemoved) return this.trie.add(tenant, filter, subscriberOf(entry));
    this.trie.remove(tenant, filter, entry.key);
    this.cluster.scope.spawn(this.finishRemoval(entry, shard));
  }

  private readonly dropMarked = coalesced(async (): Promise<void> => {
    await this.cluster.scope.sleep(GATHER_MS);
    await this.caughtUp();
    if (this.marked.size === 0) return;
    const removed = this.trie.removeKeys(this.marked);
    this.marked.clear();
    await Promise.all(removed.map(([tenant, filter]) => this.announce([tenant, filter])));
    const groups = removed.flatMap(([, , each]) =>
      each.kind === "stored-member" ? each.group : [],
    );
    for (const group of new Set(groups)) {
      const record = (await this.store.groups.get(group))?.value;
      if (record === undefined) continue;
      const { tenant, shareName, filter } = record;
      const shard = shardOfFilter(tenant, filter);
      await askAnEdge(this.cluster, shard, "tendGroup", () => ({ tenant, shareName, filter }));
    }
  });

  private async finishRemoval(entry: Entry<SubscriptionRecord>, shard: number): Promise<void> {
    const { tenant, filter, shareName } = entry.value;
    const { membership } = this.cluster;
    await this.announce([tenant, filter]);
    if (shareName !== undefined) {
      await askAnEdge(this.cluster, shard, "tendGroup", () => ({ tenant, shareName, filter }));
    }
    // A newer owner may have read the subscription already, and must see its removal too.
    if (membership.ownsShard(shard)) {
      await this.store.subscriptions.erase(entry.revision);
    }
  }
}

function subscriberOf({ key, value }: Entry<SubscriptionRecord>): Subscriber {
  const { tenant, filter, shareName, qos, noLocal, retainAsPublished, subscriptionId } = value;
  const principal = { clientId: value.clientId, identity: value.identity };
  if (shareName !== undefined) {
    return {
      key,
      kind: "stored-member",
      group: keys.group(tenant, shareName, filter),
      qos,
      principal,
    };
  }
  const inbox = keys.inboxOfSubscription(key);
  return {
    key,
    kind: "inbox",
    target: [inbox, qos, noLocal, retainAsPublished, subscriptionId, principal],
  };
}

import {
  batched,
  Follower,
  keys,
  type ClusterNode,
  type Entry,
  type ScopedFilter,
} from "@dunlin/cluster";
import type { Store, SubscriptionRecord } from "@dunlin/store";
import { shardOfFilter } from "@dunlin/topic";
import { askAnEdge } from "./chores.ts";
import type { RouteTrie, Subscriber } from "./route-trie.ts";

/** Keeps the trie in step with the subscriptions bucket, so a crash cannot leave them apart. */
export class StoredRoutes {
  private shards: ReadonlySet<number> = new Set();
  private readonly follower: Follower;
  private readonly announce = batched(async (filters: ScopedFilter[]) => {
    await this.node.mesh.callEdges("invalidate", filters);
    await this.node.membership.refresh();
  });

  constructor(
    private readonly node: ClusterNode,
    private readonly store: Store,
    private readonly trie: RouteTrie,
  ) {
    const { subscriptions } = store;
    this.follower = new Follower(subscriptions.stream, (entry) =>
      this.apply(subscriptions.decode(entry)),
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
    const shard = shardOfFilter(tenant, filter);
    if (!this.shards.has(shard)) return;
    if (!isRemoved) return this.trie.add(tenant, filter, subscriberOf(entry));
    this.trie.remove(tenant, filter, entry.key);
    this.node.life.spawn(this.finishRemoval(entry, shard));
  }

  private async finishRemoval(entry: Entry<SubscriptionRecord>, shard: number): Promise<void> {
    const { tenant, filter, shareName } = entry.value;
    const { membership } = this.node;
    await this.announce([tenant, filter]);
    if (shareName !== undefined) {
      await askAnEdge(this.node, shard, "tendGroup", () => ({ tenant, shareName, filter }));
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

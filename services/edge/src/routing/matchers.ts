import { askShards } from "@dunlin/cluster";
import { SHARD_COUNT, shardOfFilter, shardsOfTopic } from "@dunlin/topic";
import { keys, type EdgeRoute, type GroupName, type Targets } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";

const NO_TARGETS: readonly Targets[] = [];

interface Topic {
  readonly tenant: string;
  readonly name: string;
}

/** Calls the matchers that own the shards concerned, and retries if the shards move. */
export class Matchers {
  private readonly mesh: Cluster["mesh"];
  constructor(private readonly cluster: Cluster) {
    this.mesh = cluster.mesh;
  }

  /** For each topic, the targets of each filter that matches. Topics share those objects. */
  async lookUp(topics: readonly Topic[], traces: string[]): Promise<(readonly Targets[])[]> {
    const shares = await askShards(
      this.cluster,
      topics.map((_, index) => index),
      (index) => shardsOfTopic(topics[index]!.tenant, topics[index]!.name),
      (matcher, epoch, indexes) => {
        const tenants = indexes.map((at) => topics[at]!.tenant);
        const names = indexes.map((at) => topics[at]!.name);
        return this.mesh.call(matcher, "lookUp", { epoch, traces, topics: { tenants, names } });
      },
    );
    const matched = topics.map((): readonly Targets[] => NO_TARGETS);
    for (const { items, result } of shares) {
      const found = result.indexes.map((index) => result.filters[index]!);
      let next = 0;
      items.forEach((index, at) => {
        const own = found.slice(next, (next += result.counts[at]!));
        matched[index] = matched[index] === NO_TARGETS ? own : [...matched[index]!, ...own];
      });
    }
    return matched;
  }

  async changeRoutes(all: [EdgeRoute, isWanted: boolean][]): Promise<void> {
    await askShards(
      this.cluster,
      all,
      ([[tenant, filter]]) => [shardOfFilter(tenant, filter)],
      (matcher, epoch, changes) => this.mesh.call(matcher, "changeRoutes", { epoch, changes }),
    );
  }

  async hasFilterUnder(tenant: string, prefix: string): Promise<boolean> {
    const shares = await askShards(
      this.cluster,
      [prefix],
      () => Array.from({ length: SHARD_COUNT }, (_, shard) => shard),
      (matcher, epoch) => this.mesh.call(matcher, "hasFilterUnder", { epoch, tenant, prefix }),
    );
    return shares.some(({ result }) => result);
  }

  async isGroupStored({ tenant, shareName, filter }: GroupName): Promise<boolean> {
    const group = keys.group(tenant, shareName, filter);
    const [share] = await askShards(
      this.cluster,
      [group],
      () => [shardOfFilter(tenant, filter)],
      (matcher, epoch) =>
        this.mesh.call(matcher, "isGroupStored", { epoch, filter: [tenant, filter], group }),
    );
    return share!.result;
  }
}

import { askShards } from "@dunlin/cluster";
import { intersection, SHARD_COUNT, shardOfFilter, shardsOfTopic } from "@dunlin/topic";
import { keys, type EdgeRoute, type GroupName, type Matches, type Targets } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";

const NO_TARGETS: readonly Targets[] = [];
const ALL_SHARDS = Array.from({ length: SHARD_COUNT }, (_, shard) => shard);

export interface Topic {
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
    return targetsByTopic(topics, shares);
  }

  /** As `lookUp`, with a pattern for each topic: every topic that it matches has the same targets. */
  async lookUpPatterns(topics: readonly Topic[]): Promise<[string, readonly Targets[]][]> {
    const tenants = topics.map(({ tenant }) => tenant);
    const names = topics.map(({ name }) => name);
    const answers = await askShards(
      this.cluster,
      [null],
      () => ALL_SHARDS,
      (matcher, epoch) =>
        this.mesh.call(matcher, "lookUpPatterns", { epoch, topics: { tenants, names } }),
    );
    const items = topics.map((_, index) => index);
    const shares = answers.map(({ result }) => ({ items, result }));
    return targetsByTopic(topics, shares).map((targets, at) => [
      shares.map(({ result }) => result.patterns[at]!).reduce(intersection),
      targets,
    ]);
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
      () => ALL_SHARDS,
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

/** Joins the matchers' answers. `items` are the indexes of the topics that each was asked about. */
function targetsByTopic(
  topics: readonly Topic[],
  shares: { items: number[]; result: Matches }[],
): (readonly Targets[])[] {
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

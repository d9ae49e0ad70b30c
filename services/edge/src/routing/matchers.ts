import { batched } from "@dunlin/runtime";
import { SHARD_COUNT, shardOfFilter, shardOfKey, shardsOfTopic } from "@dunlin/topic";
import {
  keys,
  MOVED,
  type Answer,
  type EdgeRoute,
  type GroupName,
  type MemberId,
  type Moved,
  type ScopedFilter,
  type Targets,
} from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";

const FAILED_RETRY_MS = 1000;
/** Requests are batched for this long, since a round trip costs as much as a thousand messages. */
export const GATHER_MS = 20;

const NO_TARGETS: readonly Targets[] = [];

interface Topic {
  readonly tenant: string;
  readonly name: string;
}

interface OwnerAnswer<Item, Result> {
  readonly items: Item[];
  readonly result: Result;
}

/** Calls the matchers that own the shards concerned, and retries if the shards move. */
export class Matchers {
  private readonly mesh: Cluster["mesh"];
  private readonly probeRetained: (
    filter: ScopedFilter,
  ) => Promise<{ revision: number; found: Set<ScopedFilter> }>;

  constructor(private readonly cluster: Cluster) {
    this.mesh = cluster.mesh;
    const probe = async (filters: ScopedFilter[]): ReturnType<Matchers["probeRetained"]> => {
      const pick = shardOfKey(filters[0]![1]);
      const { revision, found } = await this.mesh.callAny("matchers", pick, "hasRetained", filters);
      return { revision, found: new Set(filters.filter((_, at) => found[at])) };
    };
    this.probeRetained = batched(cluster.scope.clock, probe, GATHER_MS);
  }

  /** For each topic, the targets of each filter that matches. Topics share those objects. */
  async lookUp(topics: readonly Topic[], traces: string[]): Promise<(readonly Targets[])[]> {
    const shares = await this.askOwners(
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
    await this.askOwners(
      all,
      ([[tenant, filter]]) => [shardOfFilter(tenant, filter)],
      (matcher, epoch, changes) => this.mesh.call(matcher, "changeRoutes", { epoch, changes }),
    );
  }

  async loadSubscriptions(filters: ScopedFilter[]): Promise<void> {
    await this.askOwners(
      filters,
      (filter) => [shardOfFilter(...filter)],
      (matcher, epoch) => this.mesh.call(matcher, "loadSubscriptions", { epoch }),
    );
  }

  async hasFilterUnder(tenant: string, level: string): Promise<boolean> {
    const shares = await this.askOwners(
      [level],
      () => Array.from({ length: SHARD_COUNT }, (_, shard) => shard),
      (matcher, epoch) => this.mesh.call(matcher, "hasFilterUnder", { epoch, tenant, level }),
    );
    return shares.some(({ result }) => result);
  }

  async isGroupStored({ tenant, shareName, filter }: GroupName): Promise<boolean> {
    const group = keys.group(tenant, shareName, filter);
    const [share] = await this.askOwners(
      [group],
      () => [shardOfFilter(tenant, filter)],
      (matcher, epoch) =>
        this.mesh.call(matcher, "isGroupStored", { epoch, filter: [tenant, filter], group }),
    );
    return share!.result;
  }

  /** The retained bucket's revision, if the filter then matched any retained topic. */
  retainedAsOf(filter: ScopedFilter): Promise<number | undefined> {
    return this.probeRetained(filter).then(({ revision, found }) =>
      found.has(filter) ? revision : undefined,
    );
  }

  listRetained(
    filter: ScopedFilter,
    after: string | undefined,
    countMax: number,
  ): Promise<Answer<"listRetained">> {
    const request = { filter, after, countMax };
    return this.mesh.callAny("matchers", shardOfKey(filter[1]), "listRetained", request);
  }

  private async askOwners<Item, Result>(
    items: Item[],
    shardsOf: (item: Item) => number[],
    ask: (matcher: MemberId, epoch: number, items: Item[]) => Promise<Result | Moved | undefined>,
  ): Promise<OwnerAnswer<Item, Result>[]> {
    const { membership, scope } = this.cluster;
    // Callers cannot go on without an answer, so a matcher's error is logged and retried.
    const pause = (error: unknown): Promise<undefined> => {
      scope.report(error);
      return scope.sleep(FAILED_RETRY_MS).then(() => undefined);
    };
    for (;;) {
      while (membership.roster.matchers.length === 0) await membership.nextChange();
      const { epoch } = membership.roster;
      const shares = await Promise.all(
        [...this.byOwner(items, shardsOf)].map(async ([matcher, owned]) => {
          const result = await ask(matcher, epoch, owned).catch(pause);
          return result === undefined || result === MOVED ? undefined : { items: owned, result };
        }),
      );
      // A move or a death reaches us only with the roster that explains it, so this does not spin.
      if (shares.every((share) => share !== undefined)) return shares;
    }
  }

  private byOwner<Item>(items: Item[], shardsOf: (item: Item) => number[]): Map<MemberId, Item[]> {
    const { matchers, shards } = this.cluster.membership.roster;
    if (matchers.length === 1) return new Map([[matchers[0]!, items]]);
    const shares = new Map<MemberId, Item[]>();
    for (const item of items) {
      for (const shard of shardsOf(item)) {
        const [owner] = shards[shard]!;
        const share = shares.get(owner);
        if (share === undefined) shares.set(owner, [item]);
        else if (share.at(-1) !== item) share.push(item);
      }
    }
    return shares;
  }
}

// Calls to whichever matcher owns a shard or a partition. They follow it when it moves.
import type { Scope } from "@dunlin/runtime";
import {
  MOVED,
  type MemberId,
  type Moved,
  type PartitionAnswer,
  type PartitionCall,
  type PartitionQuery,
} from "@dunlin/wire";
import type { Mesh } from "./links/mesh.ts";
import type { Membership } from "./membership/membership.ts";
import type { Roster } from "./membership/roster.ts";

const FAILED_RETRY_MS = 1000;

interface Caller {
  readonly scope: Scope;
  readonly membership: Membership;
  readonly mesh: Mesh;
}

export interface OwnerAnswer<Item, Result> {
  readonly items: Item[];
  readonly result: Result;
}

// A move or a death reaches us only with the roster that explains it, so neither loop below spins.

export async function askPartition<Name extends PartitionCall>(
  { membership, mesh }: Caller,
  partition: number,
  name: Name,
  query: PartitionQuery<Name>,
): Promise<PartitionAnswer<Name>> {
  for (;;) {
    const { owner } = membership.roster.partitions[partition]!;
    if (owner === undefined) {
      await membership.nextChange();
      continue;
    }
    const answer = await mesh.call(owner, name, { partition, query });
    if (answer !== undefined && answer !== MOVED) return answer as PartitionAnswer<Name>;
  }
}

/** The answers are in the order of the partitions. */
export function askPartitions<Name extends PartitionCall>(
  caller: Caller,
  name: Name,
  query: PartitionQuery<Name>,
): Promise<PartitionAnswer<Name>[]> {
  const { partitions } = caller.membership.roster;
  return Promise.all(
    partitions.map((_, partition) => askPartition(caller, partition, name, query)),
  );
}

/** Asks each matcher about the items in its shards, until all have answered in one epoch. */
export async function askShards<Item, Result>(
  { membership, scope }: Caller,
  items: Item[],
  shardsOf: (item: Item) => number[],
  ask: (matcher: MemberId, epoch: number, items: Item[]) => Promise<Result | Moved | undefined>,
): Promise<OwnerAnswer<Item, Result>[]> {
  // Callers cannot go on without an answer, so a matcher's error is logged and retried.
  const pause = (error: unknown): Promise<undefined> => {
    scope.report(error);
    return scope.sleep(FAILED_RETRY_MS).then(() => undefined);
  };
  for (;;) {
    while (membership.roster.matchers.length === 0) await membership.nextChange();
    const { roster } = membership;
    const shares = await Promise.all(
      [...byOwner(roster, items, shardsOf)].map(async ([matcher, owned]) => {
        const result = await ask(matcher, roster.epoch, owned).catch(pause);
        return result === undefined || result === MOVED ? undefined : { items: owned, result };
      }),
    );
    if (shares.every((share) => share !== undefined)) return shares;
  }
}

function byOwner<Item>(
  { matchers, shards }: Roster,
  items: Item[],
  shardsOf: (item: Item) => number[],
): Map<MemberId, Item[]> {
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

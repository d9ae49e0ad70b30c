import type { Roster } from "@dunlin/cluster";
import type { MemberId } from "@dunlin/wire";

/** Shard → the epoch since which a matcher has owned it without a break. */
export type Ownership = ReadonlyMap<number, number>;

export function ownershipOf(roster: Roster, matcher: MemberId): Ownership {
  return new Map(
    roster.shards.flatMap(([owner, since], shard) => (owner === matcher ? [[shard, since]] : [])),
  );
}

/** A shard that went to another matcher and came back counts as gained. */
export function keptShards(before: Ownership, after: Ownership): Set<number> {
  return new Set([...after.keys()].filter((shard) => before.get(shard) === after.get(shard)));
}

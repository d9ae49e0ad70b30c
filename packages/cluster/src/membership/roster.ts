// Who is in the cluster, and which matcher owns which shard. It is one record, changed only by
// compare-and-set, so every process sees the same rosters in the same order.
import { z } from "zod";
import { SHARD_COUNT } from "@dunlin/topic";
import type { MemberId } from "@dunlin/wire";

export const rosterSchema = z.object({
  edges: z.array(z.string()),
  matchers: z.array(z.string()),
  /** Rises whenever the matchers change. */
  epoch: z.number(),
  /** For each shard, its owner and the epoch since which it has been so. Empty with no matcher. */
  shards: z.array(z.tuple([z.string(), z.number()])),
});

export type Roster = z.infer<typeof rosterSchema>;
export type Role = "edge" | "matcher";

export const EMPTY_ROSTER: Roster = { edges: [], matchers: [], epoch: 0, shards: [] };

export function membersOf(roster: Roster): MemberId[] {
  return [...roster.edges, ...roster.matchers];
}

export function withMember(roster: Roster, id: MemberId, role: Role): Roster {
  if (membersOf(roster).includes(id)) return roster;
  if (role === "edge") return { ...roster, edges: [...roster.edges, id] };
  return withMatchers(roster, [...roster.matchers, id]);
}

export function withoutMember(roster: Roster, id: MemberId): Roster {
  const isOther = (each: MemberId): boolean => each !== id;
  if (roster.edges.includes(id)) return { ...roster, edges: roster.edges.filter(isOther) };
  if (roster.matchers.includes(id)) return withMatchers(roster, roster.matchers.filter(isOther));
  return roster;
}

/** Shares the shards equally and moves as few as it can, since each move costs a rebuild. */
function withMatchers(roster: Roster, matchers: MemberId[]): Roster {
  const epoch = roster.epoch + 1;
  if (matchers.length === 0) return { ...roster, matchers, epoch, shards: [] };

  const room = new Map(
    matchers.map((id, rank) => [id, Math.ceil((SHARD_COUNT - rank) / matchers.length)]),
  );
  const takeRoom = (id: MemberId): boolean => {
    const left = room.get(id) ?? 0;
    if (left > 0) room.set(id, left - 1);
    return left > 0;
  };
  const kept = Array.from({ length: SHARD_COUNT }, (_, shard) => {
    const current = roster.shards[shard];
    return current && takeRoom(current[0]) ? current : undefined;
  });
  const shards = kept.map((each): [MemberId, number] => each ?? [matchers.find(takeRoom)!, epoch]);
  return { ...roster, matchers, epoch, shards };
}

// Who is in the cluster, and which matcher owns which shard and which partition. It is one record,
// changed only by compare-and-set, so every process sees the same rosters in the same order.
import { z } from "zod";
import { SHARD_COUNT } from "@dunlin/topic";
import type { MemberId } from "@dunlin/wire";

/** What a member says of itself. `formats` has the `Versions` of each. */
const profileSchema = z.object({
  release: z.string(),
  /** For people: its host, with a number if another member of its role had that name. */
  name: z.string().optional(),
  formats: z.record(
    z.string(),
    z.tuple([z.number(), z.number(), z.number().optional()]).readonly(),
  ),
  /** How often it has got its lease back after losing it. Each time voids all earlier marks. */
  comebacks: z.number().optional(),
});

const partitionSchema = z.object({
  owner: z.string().optional(),
  /** Rises with each new owner. */
  term: z.number(),
  /** Who is to own it. That matcher loads it first, and then makes itself the owner. */
  heir: z.string().optional(),
});

export const rosterSchema = z.object({
  edges: z.array(z.string()),
  matchers: z.array(z.string()),
  /** The processes that run connectors. */
  connectors: z.array(z.string()).default([]),
  /** Matchers that are stopping, and so are nobody's heir. */
  leaving: z.array(z.string()),
  profiles: z.record(z.string(), profileSchema),
  /** Rises whenever the matchers change. */
  epoch: z.number(),
  /** For each shard, its owner and the epoch since which it has been so. Empty with no matcher. */
  shards: z.array(z.tuple([z.string(), z.number()])),
  partitions: z.array(partitionSchema),
  /** Names the journals that the members work on. */
  storeId: z.string().optional(),
});

export type Profile = z.infer<typeof profileSchema>;
export type Roster = z.infer<typeof rosterSchema>;
export type Role = "edge" | "matcher" | "connector";

export interface Newcomer {
  readonly role: Role;
  readonly profile: Profile;
  readonly partitionCount: number;
  readonly storeId?: string;
}

export const EMPTY_ROSTER: Roster = {
  edges: [],
  matchers: [],
  connectors: [],
  leaving: [],
  profiles: {},
  epoch: 0,
  shards: [],
  partitions: [],
};

export function membersOf(roster: Roster): MemberId[] {
  return [...roster.edges, ...roster.matchers, ...roster.connectors];
}

/** Whether its members work on journals that are gone. All that they know of the store is then wrong. */
export function isOfLostStore(roster: Roster, { storeId }: Newcomer): boolean {
  return roster.storeId !== undefined && roster.storeId !== storeId;
}

export function withMember(found: Roster, id: MemberId, newcomer: Newcomer): Roster {
  if (membersOf(found).includes(id)) return found;
  const roster = isOfLostStore(found, newcomer) ? EMPTY_ROSTER : found;
  const { role, profile, partitionCount: length, storeId } = newcomer;
  const joined = {
    ...roster,
    storeId,
    profiles: { ...roster.profiles, [id]: { ...profile, name: freeName(roster, newcomer) } },
    partitions: Array.from({ length }, (_, at) => roster.partitions[at] ?? { term: 0 }),
  };
  if (role === "edge") return { ...joined, edges: [...roster.edges, id] };
  if (role === "connector") return { ...joined, connectors: [...roster.connectors, id] };
  return withMatchers(joined, [...roster.matchers, id]);
}

function freeName(roster: Roster, { role, profile: { name: host } }: Newcomer): string | undefined {
  if (host === undefined) return undefined;
  const taken = new Set(roster[`${role}s`].map((id) => roster.profiles[id]?.name));
  let name = host;
  for (let number = 2; taken.has(name); number++) name = `${host}#${number}`;
  return name;
}

export function withoutMember(roster: Roster, id: MemberId): Roster {
  if (!membersOf(roster).includes(id)) return roster;
  const isOther = (each: MemberId): boolean => each !== id;
  const profiles = Object.fromEntries(
    Object.entries(roster.profiles).filter(([each]) => isOther(each)),
  );
  const left = { ...roster, profiles, leaving: roster.leaving.filter(isOther) };
  if (roster.edges.includes(id)) return { ...left, edges: roster.edges.filter(isOther) };
  if (roster.connectors.includes(id))
    return { ...left, connectors: roster.connectors.filter(isOther) };
  return withMatchers(left, roster.matchers.filter(isOther));
}

export function comebacksOf(roster: Roster, id: MemberId): number {
  return roster.profiles[id]?.comebacks ?? 0;
}

export function withComeback(roster: Roster, id: MemberId): Roster {
  const profile = roster.profiles[id];
  if (profile === undefined) return roster;
  const comebacks = comebacksOf(roster, id) + 1;
  return { ...roster, profiles: { ...roster.profiles, [id]: { ...profile, comebacks } } };
}

/** Has a stopping matcher's partitions go to the others. */
export function withLeaver(roster: Roster, id: MemberId): Roster {
  if (!roster.matchers.includes(id) || roster.leaving.includes(id)) return roster;
  return withHeirs({ ...roster, leaving: [...roster.leaving, id] });
}

/** Makes a matcher the owner of those of these partitions of which it is still the heir. */
export function withOwner(roster: Roster, id: MemberId, loaded: readonly number[]): Roster {
  const partitions = roster.partitions.map((each, at) =>
    loaded.includes(at) && each.heir === id && each.owner !== id
      ? { ...each, owner: id, term: each.term + 1 }
      : each,
  );
  return partitions.every((each, at) => each === roster.partitions[at])
    ? roster
    : { ...roster, partitions };
}

function withMatchers(roster: Roster, matchers: MemberId[]): Roster {
  const epoch = roster.epoch + 1;
  const owners = shareOut(SHARD_COUNT, matchers, (shard) => roster.shards[shard]?.[0]);
  const shards = owners.map((owner, shard): [MemberId, number] =>
    owner === roster.shards[shard]?.[0] ? roster.shards[shard] : [owner, epoch],
  );
  return withHeirs({ ...roster, matchers, epoch, shards });
}

function withHeirs(roster: Roster): Roster {
  const { matchers, leaving } = roster;
  const staying = matchers.filter((id) => !leaving.includes(id));
  const candidates = staying.length > 0 ? staying : matchers;
  const heirs = shareOut(roster.partitions.length, candidates, (at) => {
    const { owner, heir } = roster.partitions[at]!;
    return owner !== undefined && candidates.includes(owner) ? owner : heir;
  });
  const partitions = roster.partitions.map(({ owner, term }, at) => ({
    owner: matchers.find((id) => id === owner),
    term,
    heir: heirs[at],
  }));
  return { ...roster, partitions };
}

/** Shares things equally and moves as few as it can, since each move costs a load. Empty with no matcher. */
function shareOut(
  count: number,
  matchers: MemberId[],
  holderOf: (at: number) => MemberId | undefined,
): MemberId[] {
  if (matchers.length === 0) return [];
  const room = new Map(
    matchers.map((id, rank) => [id, Math.ceil((count - rank) / matchers.length)]),
  );
  const takeRoom = (id: MemberId): boolean => {
    const left = room.get(id) ?? 0;
    if (left > 0) room.set(id, left - 1);
    return left > 0;
  };
  const kept = Array.from({ length: count }, (_, at) => {
    const holder = holderOf(at);
    return holder !== undefined && takeRoom(holder) ? holder : undefined;
  });
  return kept.map((holder) => holder ?? matchers.find(takeRoom)!);
}

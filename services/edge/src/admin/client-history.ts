// What has happened to one client, from what the store has and what each edge remembers.
import type { views } from "@dunlin/admin";
import { keys, sumDrops, type ClientName, type FoundSession } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import type { Journals } from "../journal/journals.ts";
import type { DropTallies } from "../observe/drop-tallies.ts";
import type { Drops } from "../observe/drops.ts";
import { lossOfEdge } from "../session/disconnection.ts";
import { countersOf, statsOf, type TopClientsDeps } from "./top-clients.ts";

export interface HistoryDeps extends TopClientsDeps {
  readonly cluster: Cluster;
  readonly journals: Pick<Journals, "readSession">;
  readonly drops: Pick<Drops, "report">;
  readonly dropTallies: Pick<DropTallies, "recall">;
}

export interface Recollection {
  readonly history: views.History;
  readonly counters: views.ClientCounters;
  readonly found: FoundSession | undefined;
}

export function serveHistory(deps: HistoryDeps): void {
  const { cluster, sessions, history, drops, dropTallies } = deps;
  cluster.mesh.serve({
    recallClient: async ({ tenant, clientId }) => {
      const key = keys.session(tenant, clientId);
      drops.report();
      const unstored = await dropTallies.recall(key);
      const session = sessions.get(key);
      return {
        drops: unstored,
        stats: statsOf(deps, key),
        departure: history.clients.peek(key)?.departure,
        connected: session && { refusedFilters: session.refusedFilters },
      };
    },
  });
}

export async function historyOf(deps: HistoryDeps, name: ClientName): Promise<views.History> {
  return (await recollect(deps, name)).history;
}

export async function recollect(deps: HistoryDeps, name: ClientName): Promise<Recollection> {
  const { cluster, journals } = deps;
  const read = async (): Promise<FoundSession | undefined> =>
    (await journals.readSession(keys.session(name.tenant, name.clientId))) ?? undefined;
  // The record is read again after the edges have answered, since each first stores its drops.
  const earlier = await read();
  const recalled = await cluster.mesh.callEdges("recallClient", name);
  const found = await read();
  const drops = sumDrops(found?.drops, ...recalled.map((each) => each.drops));
  const counters = {
    ...countersOf(recalled.map(({ stats }) => stats)),
    drops: drops.reduce((sum, { count }) => sum + count, 0),
  };

  // By revision, not by time: edges' clocks may differ.
  const [departure] = recalled
    .flatMap((each) => each.departure ?? [])
    .sort((a, b) => b.revision - a.revision);
  const hasLeftSince = (record: FoundSession | undefined): boolean =>
    departure !== undefined && departure.revision >= (record?.revision ?? 0);
  const stored = hasLeftSince(found) ? undefined : found?.value.state;
  const connected = recalled.find((each) => each.connected)?.connected;
  const { refusedFilters } = connected ?? stored ?? departure ?? {};
  const ended =
    (await unnoticedLoss(cluster, found)) ??
    stored?.lastDisconnect ??
    // A clean session may have been cleaned up between the edges' answers and the second read.
    (hasLeftSince(earlier) ? undefined : await unnoticedLoss(cluster, earlier)) ??
    departure?.lastDisconnect;
  const lastDisconnect = ended && { reason: ended[0], cause: ended[1], atMs: ended[2] };
  return { history: { drops, lastDisconnect, refusedFilters }, counters, found };
}

/** Between an edge's death and the clean-up of its sessions, their records still say connected. */
async function unnoticedLoss(
  { membership, scope }: Cluster,
  found: FoundSession | undefined,
): Promise<ReturnType<typeof lossOfEdge> | undefined> {
  const { owner, offlineSinceMs } = found?.value ?? {};
  if (owner === undefined || offlineSinceMs !== undefined) return undefined;
  const isAlive = await membership.isAlive(owner.edge, owner.rosterRevision);
  return isAlive ? undefined : lossOfEdge(scope.clock.nowMs());
}

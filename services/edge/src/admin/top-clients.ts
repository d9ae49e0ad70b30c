// Which clients do the most. A client's counters lie on every edge that it has used.
import { largestOf, type Parsed, type views } from "@dunlin/admin";
import { inTurns } from "@dunlin/runtime";
import type { CountedClient } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import { clip } from "../observe/clip.ts";
import type { Drops } from "../observe/drops.ts";
import type { History } from "../observe/history.ts";
import { addTraffic, ClientStats } from "../observe/stats.ts";
import type { Session } from "../session/session.ts";

/** More than can be asked for, since a client that moves about may lead overall and on no one edge. */
const NOMINEES_EACH_EDGE = 250;

const MEASURES = {
  messages: "messagesReceived",
  bytes: "bytesReceived",
  delivered: "messagesSent",
  drops: "drops",
  reconnects: "connects",
} as const satisfies Record<Parsed<"topClients">["by"], keyof ClientStats>;

export interface TopClientsDeps {
  readonly cluster: Cluster;
  readonly sessions: ReadonlyMap<string, Session>;
  readonly history: Pick<History, "clients">;
  readonly drops: Pick<Drops, "report">;
}

export function serveTopClients(deps: TopClientsDeps): void {
  const { cluster, sessions, history, drops } = deps;
  cluster.mesh.serve({
    nominateClients: async ({ tenant, by }) => {
      drops.report();
      const measureOf = (key: string): number => measureOn(deps, key, MEASURES[by]);
      let nominees: string[] = [];
      for await (const run of inTurns(cluster.scope.clock, keysOf(deps, tenant)))
        nominees = largestOf([...nominees, ...run], measureOf, NOMINEES_EACH_EDGE);
      return nominees;
    },
    countClients: (keys) =>
      keys.flatMap((key) => {
        const session = sessions.get(key);
        const known = session ?? history.clients.peek(key);
        if (known === undefined) return [];
        const [clientId, isConnected] = [clip(known.clientId), session !== undefined];
        return { key, clientId, isConnected, stats: statsOf(deps, key) };
      }),
  });
}

export async function topClients(
  { cluster: { mesh } }: TopClientsDeps,
  { tenant, by, limit }: Parsed<"topClients">,
): Promise<views.TopClient[]> {
  const nominees = new Set((await mesh.callEdges("nominateClients", { tenant, by })).flat());
  const byKey = new Map<string, CountedClient[]>();
  for (const counted of (await mesh.callEdges("countClients", [...nominees])).flat())
    byKey.set(counted.key, [...(byKey.get(counted.key) ?? []), counted]);
  const clients = Array.from(byKey.values(), (parts) => ({
    clientId: parts[0]!.clientId,
    isConnected: parts.some(({ isConnected }) => isConnected),
    counters: countersOf(parts.map(({ stats }) => stats)),
  }));
  const measure = by === "reconnects" ? by : MEASURES[by];
  return largestOf(clients, ({ counters }) => counters[measure], limit);
}

/** On this edge: of its connection, if it has one, and of those that have ended. */
export function statsOf({ sessions, history }: TopClientsDeps, key: string): ClientStats {
  const stats = Object.assign(new ClientStats(), history.clients.peek(key)?.stats);
  const session = sessions.get(key);
  if (session === undefined) return stats;
  addTraffic(stats, session.traffic);
  stats.connects++;
  return stats;
}

/** One field of `statsOf`. It runs for every client, and so makes no object. */
function measureOn(
  { sessions, history }: TopClientsDeps,
  key: string,
  name: keyof ClientStats,
): number {
  const past = history.clients.peek(key)?.stats[name] ?? 0;
  const traffic = sessions.get(key)?.traffic;
  if (traffic === undefined || name === "drops") return past;
  return past + (name === "connects" ? 1 : traffic[name]);
}

export function countersOf(parts: readonly ClientStats[]): views.ClientCounters {
  const sum = new ClientStats();
  for (const part of parts) {
    addTraffic(sum, part);
    sum.drops += part.drops;
    sum.connects += part.connects;
  }
  const { connects, ...rest } = sum;
  return { ...rest, reconnects: Math.max(connects - 1, 0) };
}

function* keysOf({ sessions, history }: TopClientsDeps, tenant: string): Generator<string> {
  for (const [key, session] of sessions) if (session.tenant === tenant) yield key;
  for (const [key, client] of history.clients)
    if (client.tenant === tenant && !sessions.has(key)) yield key;
}

import { mergePages, Refusal, takePage, type views } from "@dunlin/admin";
import { decodeMessage, ProtocolError, ReasonCode } from "@dunlin/protocol";
import { expiresAtMs, storedSubscriptions, type SessionRecord } from "@dunlin/store";
import { keys, type ClientName, type ClientSearch, type ConnectedClient } from "@dunlin/wire";
import type { Session } from "../session/session.ts";
import type { SubscriptionSpec } from "../subscribe/subscriptions.ts";
import type { Broker } from "../wiring.ts";
import { viewOf } from "./messages.ts";
import { askEdges, askMatcher } from "./peers.ts";

const SUBSCRIPTIONS_SHOWN_MAX = 1000;
const WILL_BYTES_SHOWN_MAX = 4096;
const PROTOCOLS = { 3: "3.1", 4: "3.1.1", 5: "5" } as const;

const idOf = ({ clientId }: { clientId: string }): string => clientId;

/** Answers other edges about the clients of this one. */
export function serveClients(broker: Broker): void {
  const { node, connections, history } = broker;
  node.mesh.serve({
    listConnections: ({ tenant, search, ...paging }) => {
      const found = clientsOf(broker, tenant).filter(({ clientId }) =>
        clientId.toLowerCase().includes(search),
      );
      const page = takePage(found, idOf, paging);
      return { ...page, items: page.items.map((client) => connectionOf(broker, client)) };
    },
    findConnected: (clientId) =>
      [...connections.clients.values()]
        .filter((client) => client.clientId === clientId)
        .map(({ tenant }) => tenant),
    describeClient: (name) => {
      const client = findClient(broker, name);
      return client === undefined ? null : describe(broker, client);
    },
    recallClient: ({ tenant, clientId }) => {
      broker.drops.report();
      return history.of(tenant, clientId) ?? null;
    },
    kickClient: (name) => {
      const client = findClient(broker, name);
      client?.connection.fail(
        new ProtocolError(ReasonCode.AdministrativeAction, "an operator disconnected this client"),
      );
      return client !== undefined;
    },
  });
}

export function clientsOf({ connections }: Broker, tenant: string): Session[] {
  return [...connections.clients.values()].filter(
    (client) => client.tenant === tenant && !client.isClosed,
  );
}

export function findClient({ connections }: Broker, name: ClientName): Session | undefined {
  const client = connections.clients.get(keys.session(name.tenant, name.clientId));
  return client?.isClosed ? undefined : client;
}

export async function listClients(
  broker: Broker,
  request: ClientSearch,
): Promise<views.Page<views.Connection>> {
  return mergePages(await askEdges(broker, "listConnections", request), idOf, request);
}

export async function showClient(broker: Broker, name: ClientName): Promise<views.Client> {
  const { tenant, clientId } = name;
  const [[live], history, entry] = await Promise.all([
    askEdges(broker, "describeClient", name),
    recall(broker, name),
    broker.store.sessions.get(keys.session(tenant, clientId)),
  ]);
  const record = entry?.value;
  const state = record?.state;
  if (!live && !state && !history.lastDisconnect) {
    throw new Refusal("missing", "No such client is connected, has a session or was seen lately.");
  }
  const subscriptions =
    live?.subscriptions ?? (await subscriptionsOf(broker, record)).map(subscriptionOf);
  const place = live?.place ?? (state && { inbox: state.inbox, ...state.progress });
  const will = record?.will;
  return {
    clientId,
    state: live ? "connected" : state ? "offline" : "gone",
    connection: live?.connection,
    session: !live && state ? sessionOf(record) : undefined,
    subscriptions: subscriptions.slice(0, SUBSCRIPTIONS_SHOWN_MAX),
    subscriptionCount: live?.connection.subscriptionCount ?? subscriptions.length,
    inbox: place && (await askMatcher(broker, "measureInbox", place)),
    will: will && {
      ...viewOf(decodeMessage(Buffer.from(will.message, "base64")), WILL_BYTES_SHOWN_MAX),
      expiresAtMs: undefined, // its lifetime begins when it is published
      delaySeconds: will.delaySeconds,
    },
    ...history,
  };
}

/** Each edge remembers only what happened there. */
export async function recall(broker: Broker, name: ClientName): Promise<views.History> {
  const histories = await askEdges(broker, "recallClient", name);
  const drops = new Map<string, views.History["drops"][number]>();
  for (const { reason, count, lastAtMs } of histories.flatMap((history) => history.drops)) {
    const sum = drops.get(reason) ?? { count: 0, lastAtMs };
    drops.set(reason, {
      reason,
      count: sum.count + count,
      lastAtMs: Math.max(sum.lastAtMs, lastAtMs),
    });
  }
  const disconnects = histories.flatMap((history) => history.lastDisconnect ?? []);
  return {
    drops: [...drops.values()],
    lastDisconnect: disconnects.sort((a, b) => b.atMs - a.atMs)[0],
  };
}

/** Those of a persistent session, from the store. */
export async function subscriptionsOf(
  { store }: Broker,
  record: SessionRecord | undefined,
): Promise<SubscriptionSpec[]> {
  if (record?.state === undefined) return [];
  const entries = await storedSubscriptions(store, record.state.inbox);
  return entries.map(({ value }) => ({ shareName: undefined, ...value }));
}

function describe(broker: Broker, client: Session): ConnectedClient {
  const reader = client.stored?.feed.reader;
  return {
    connection: connectionOf(broker, client),
    subscriptions: client.subscriptions.all().slice(0, SUBSCRIPTIONS_SHOWN_MAX).map(subscriptionOf),
    place: reader && { inbox: reader.inbox, ...reader.checkpoint().progress },
  };
}

function connectionOf({ node }: Broker, client: Session): views.Connection {
  const { clientId, address, connectedAtMs, keepAliveSeconds, identity, deliveries } = client;
  return {
    clientId,
    edge: node.id,
    username: identity.username ?? identity.commonName,
    address,
    protocol: PROTOCOLS[client.version],
    connectedAtMs,
    keepAliveSeconds,
    isPersistent: client.inbox !== undefined,
    subscriptionCount: client.subscriptions.all().length,
    inflightCount: deliveries.inflightCount,
    queuedBytes: deliveries.backlogBytes,
  };
}

function subscriptionOf(spec: SubscriptionSpec): views.Subscription {
  const { text, qos, noLocal, retainAsPublished, subscriptionId } = spec;
  return { filter: text, qos, noLocal, retainAsPublished, subscriptionId };
}

function sessionOf(record: SessionRecord): views.OfflineSession {
  const { clientId, offlineSinceMs = Date.now() } = record;
  const endMs = expiresAtMs({ ...record, offlineSinceMs });
  return { clientId, offlineSinceMs, expiresAtMs: endMs === Infinity ? undefined : endMs };
}

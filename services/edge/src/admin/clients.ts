import { userOf } from "@dunlin/access";
import { mergePages, Refusal, sessionOrder, takePage, type views } from "@dunlin/admin";
import { decodeMessage, ProtocolError, ReasonCode } from "@dunlin/protocol";
import { expiresAtMs } from "@dunlin/store";
import {
  keys,
  type ClientName,
  type ClientSearch,
  type ConnectedClient,
  type PartitionQuery,
  type SessionRecord,
} from "@dunlin/wire";
import type { Journals } from "../journal/journals.ts";
import type { Session } from "../session/session.ts";
import type { SubscriptionSpec } from "../subscribe/subscriptions.ts";
import { recollect, type HistoryDeps } from "./client-history.ts";
import { viewOf } from "./messages.ts";
import { needMatcher } from "./need-matcher.ts";

const SUBSCRIPTIONS_SHOWN_MAX = 1000;
const WILL_BYTES_SHOWN_MAX = 4096;
const PROTOCOLS = { 3: "3.1", 4: "3.1.1", 5: "5" } as const;

export interface ClientsDeps extends HistoryDeps {
  readonly journals: Pick<
    Journals,
    "ask" | "askAll" | "readSession" | "session" | "subscriptionsOf"
  >;
}

export const idOf = ({ clientId }: { clientId: string }): string => clientId;

/** Answers other edges about the clients of this one. */
export function serveClients(deps: ClientsDeps): void {
  const { cluster, sessions } = deps;
  cluster.mesh.serve({
    listConnections: ({ tenant, search, ...paging }) => {
      const found = sessionsOf(deps, tenant).filter(({ clientId }) =>
        clientId.toLowerCase().includes(search),
      );
      const page = takePage(found, idOf, paging);
      return { ...page, items: page.items.map((session) => connectionOf(deps, session)) };
    },
    findConnected: (clientId) =>
      [...sessions.values()]
        .filter((session) => session.clientId === clientId)
        .map(({ tenant }) => tenant),
    describeClient: (name) => {
      const session = findSession(deps, name);
      return session === undefined ? null : describe(deps, session);
    },
    kickClient: (name) => {
      const session = findSession(deps, name);
      session?.fail(
        new ProtocolError(ReasonCode.AdministrativeAction, "an operator disconnected this client"),
      );
      return session !== undefined;
    },
  });
}

export function sessionsOf({ sessions }: ClientsDeps, tenant: string): Session[] {
  return [...sessions.values()].filter((session) => session.tenant === tenant && !session.isClosed);
}

export function findSession({ sessions }: ClientsDeps, name: ClientName): Session | undefined {
  const session = sessions.get(keys.session(name.tenant, name.clientId));
  return session?.isClosed ? undefined : session;
}

export async function listClients(
  deps: ClientsDeps,
  request: ClientSearch,
): Promise<views.Page<views.Connection>> {
  return mergePages(await deps.cluster.mesh.callEdges("listConnections", request), idOf, request);
}

export async function showClient(deps: ClientsDeps, name: ClientName): Promise<views.Client> {
  const { tenant, clientId } = name;
  const key = keys.session(tenant, clientId);
  needMatcher(deps.cluster);
  const [[live], { history, counters, found }] = await Promise.all([
    deps.cluster.mesh.callEdges("describeClient", name),
    recollect(deps, name),
  ]);
  const record = found?.value;
  const state = record?.state;
  if (!live && !state && !history.lastDisconnect) {
    throw new Refusal("missing", "No such client is connected, has a session or was seen lately.");
  }
  const subscriptions =
    live?.subscriptions ?? (await subscriptionsOf(deps, record)).map(subscriptionOf);
  const will = record?.will;
  const inbox = state && (await deps.journals.ask(key, "measureInbox", state.inbox));
  return {
    clientId,
    state: live ? "connected" : state ? "offline" : "gone",
    counters,
    connection: live?.connection,
    session:
      !live && inbox ? sessionOf(record, inbox, deps.cluster.scope.clock.nowMs()) : undefined,
    subscriptions: subscriptions.slice(0, SUBSCRIPTIONS_SHOWN_MAX),
    subscriptionCount: live?.connection.subscriptionCount ?? subscriptions.length,
    inbox,
    will: will && {
      ...viewOf(decodeMessage(Buffer.from(will.message, "base64")), WILL_BYTES_SHOWN_MAX),
      expiresAtMs: undefined, // its lifetime begins when it is published
      delaySeconds: will.delaySeconds,
    },
    ...history,
  };
}

export async function kickClient({ cluster }: ClientsDeps, name: ClientName): Promise<void> {
  if ((await cluster.mesh.callEdges("kickClient", name)).includes(true)) return;
  throw new Refusal("missing", "No such client is connected.");
}

/** Those of a persistent session, from the store. */
export async function subscriptionsOf(
  { journals }: ClientsDeps,
  record: SessionRecord | undefined,
): Promise<SubscriptionSpec[]> {
  if (record === undefined) return [];
  const stored = await journals.subscriptionsOf(
    keys.session(record.tenant, record.clientId),
    record,
  );
  return stored.map((each) => ({ shareName: undefined, ...each }));
}

export async function listOffline(
  deps: ClientsDeps,
  request: PartitionQuery<"listOffline">,
): Promise<views.Page<views.OfflineSession>> {
  needMatcher(deps.cluster);
  return mergePages(
    await deps.journals.askAll("listOffline", request),
    sessionOrder(request.sort),
    request,
  );
}

function describe(deps: ClientsDeps, session: Session): ConnectedClient {
  const shown = session.subscriptions.all().slice(0, SUBSCRIPTIONS_SHOWN_MAX);
  return {
    connection: connectionOf(deps, session),
    subscriptions: shown.map(subscriptionOf),
  };
}

function connectionOf({ cluster }: ClientsDeps, session: Session): views.Connection {
  const { clientId, connectedAtMs, keepAliveSeconds, rights, deliveries } = session;
  return {
    clientId,
    edge: cluster.id,
    edgeName: cluster.membership.nameOf(cluster.id),
    username: userOf(rights.identity),
    address: session.client.address,
    protocol: PROTOCOLS[session.version],
    connectedAtMs,
    keepAliveSeconds,
    isPersistent: session.inbox !== undefined,
    subscriptionCount: session.subscriptions.all().length,
    inflightCount: deliveries.inflightCount,
    queuedBytes: deliveries.backlogBytes,
    counters: { ...session.traffic },
  };
}

function subscriptionOf(spec: SubscriptionSpec): views.Subscription {
  const { text, qos, noLocal, retainAsPublished, subscriptionId } = spec;
  return { filter: text, qos, noLocal, retainAsPublished, subscriptionId };
}

function sessionOf(
  record: SessionRecord,
  inbox: views.Backlog,
  nowMs: number,
): views.OfflineSession {
  const { clientId, offlineSinceMs = nowMs } = record;
  const endMs = expiresAtMs({ ...record, offlineSinceMs });
  return { clientId, offlineSinceMs, expiresAtMs: endMs === Infinity ? undefined : endMs, inbox };
}

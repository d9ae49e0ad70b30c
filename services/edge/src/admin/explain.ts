import type { Access } from "@dunlin/access";
import { takePage, type Parsed, type views } from "@dunlin/admin";
import {
  keys,
  type ClientName,
  type GroupTarget,
  type Hypothesis,
  type SessionRecord,
} from "@dunlin/wire";
import type { Router } from "../publish/router.ts";
import type { StoredReaders } from "../publish/stored-readers.ts";
import type { ConnectorRoutes } from "../routing/connector-routes.ts";
import type { Lookups } from "../routing/lookups.ts";
import type { Matchers } from "../routing/matchers.ts";
import type { TopicCache } from "../routing/topic-cache.ts";
import type { Session } from "../session/session.ts";
import { filterAsWritten } from "../tenants/filters.ts";
import {
  findSession,
  historyOf,
  idOf,
  sessionsOf,
  subscriptionsOf,
  type ClientsDeps,
} from "./clients.ts";
import { needMatcher } from "./need-matcher.ts";
import { asRecipient, judge, type Candidate, type Judgement } from "./verdict.ts";

export interface ExplainDeps extends ClientsDeps {
  readonly matchers: Pick<Matchers, "lookUp">;
  readonly connectorRoutes: Pick<ConnectorRoutes, "match">;
  readonly access: Access;
  readonly topics: Pick<TopicCache, "get">;
  readonly lookups: Pick<Lookups, "routeOf">;
  readonly router: Router;
  readonly readers: StoredReaders;
}

/** Answers other edges about the clients of this one. */
export function serveExplanations(deps: ExplainDeps): void {
  const connected = ({ clientId, subscriptions, rights: { permits } }: Session): Candidate => ({
    clientId,
    edge: deps.cluster.id,
    subscriptions: subscriptions.all(),
    permits,
  });
  deps.cluster.mesh.serve({
    listRecipients: (request) => {
      const sessions = sessionsOf(deps, request.tenant);
      const found = sessions.flatMap((session) => asRecipient(connected(session), request) ?? []);
      return { items: takePage(found, idOf, request).items, count: found.length };
    },
    judgeClient: (request) => {
      const session = findSession(deps, request);
      return session === undefined ? null : judge(connected(session), request);
    },
    listConnectedAmong: (sessions) =>
      sessions.filter((sessionKey) => deps.sessions.get(sessionKey)?.isClosed === false),
  });
}

export async function explain(
  deps: ExplainDeps,
  question: Parsed<"explain">,
  seesOtherTenants: boolean,
): Promise<views.Explanation> {
  const { tenant, topic, clientId, limit } = question;
  const { mesh } = deps.cluster;
  needMatcher(deps.cluster);
  const [[targets], online] = await Promise.all([
    deps.matchers.lookUp([{ tenant, name: topic }], []),
    mesh.callEdges("listRecipients", question),
  ]);
  const stored = targets!.flatMap(({ inboxes = [] }) => inboxes.map(([session]) => session));
  const connected = new Set((await mesh.callEdges("listConnectedAmong", stored)).flat());
  const offline = [...new Set(stored)].filter((sessionKey) => !connected.has(sessionKey));

  const listed = online.flatMap(({ items }) => items);
  const recipients = takePage(listed, idOf, question).items;
  for (const sessionKey of offline.slice(0, limit - recipients.length)) {
    const record = await deps.journals.session(sessionKey);
    const recipient = record && asRecipient(await offlineCandidate(deps, record), question);
    if (recipient !== undefined) recipients.push(recipient);
  }
  const groups = targets!.flatMap(({ groups = [] }) => groups).slice(0, limit);
  return {
    topic,
    recipients,
    recipientCount: online.reduce((sum, { count }) => sum + count, offline.length),
    groups: (await Promise.all(groups.map((group) => explainGroup(deps, group, question)))).flat(),
    connectors: deps.connectorRoutes
      .match(tenant, topic)
      .map(({ name, type, filter }) => ({ name, type, filter })),
    client:
      clientId === undefined
        ? undefined
        : await verdictOn(deps, { ...question, clientId }, seesOtherTenants),
  };
}

async function explainGroup(
  { journals, access }: ExplainDeps,
  [group, isOnline, storedQos]: GroupTarget,
  { tenant, qos }: Hypothesis,
): Promise<views.Explanation["groups"]> {
  const record = (await journals.ask(group, "readGroup", group))?.value;
  if (record === undefined) return [];
  const { shareName, dispatcher } = record;
  const filter = filterAsWritten(access.tenant(tenant), record.filter);
  const outcome = isOnline ? "delivered" : qos > 0 && storedQos > 0 ? "queued" : "offline";
  return [{ shareName, filter, dispatcher: dispatcher?.edge, outcome }];
}

async function verdictOn(
  deps: ExplainDeps,
  question: Hypothesis & ClientName,
  seesOtherTenants: boolean,
): Promise<views.Verdict> {
  const [[live], history] = await Promise.all([
    deps.cluster.mesh.callEdges("judgeClient", question),
    historyOf(deps, question),
  ]);
  return {
    ...(live ?? (await judgeAbsent(deps, question, history, seesOtherTenants))),
    ...history,
  };
}

async function judgeAbsent(
  deps: ExplainDeps,
  question: Hypothesis & ClientName,
  history: views.History,
  seesOtherTenants: boolean,
): Promise<Judgement> {
  const { tenant, clientId } = question;
  const record = await deps.journals.session(keys.session(tenant, clientId));
  if (record?.state !== undefined) return judge(await offlineCandidate(deps, record), question);

  const tenants = seesOtherTenants ? await otherTenantsOf(deps, question) : [];
  if (tenants.length > 0) {
    const summary = `It is in another tenant, which shares no topics with this one: ${tenants.join(", ")}.`;
    return { clientId, outcome: "other_tenant", summary, tenants };
  }
  if (history.lastDisconnect !== undefined)
    return { clientId, outcome: "offline", summary: "It is offline, and its session has ended." };
  const summary = "No client with this id is connected or has a session.";
  return { clientId, outcome: "unknown", summary };
}

async function otherTenantsOf(
  deps: ExplainDeps,
  { tenant, clientId }: ClientName,
): Promise<string[]> {
  const found = await Promise.all([
    deps.cluster.mesh.callEdges("findConnected", clientId),
    deps.journals.askAll("findOffline", clientId),
  ]);
  return [...new Set(found.flat(2))].filter((each) => each !== tenant).sort();
}

async function offlineCandidate(deps: ExplainDeps, record: SessionRecord): Promise<Candidate> {
  const { clientId, identity } = record;
  await deps.access.devices?.follow(identity);
  const permits = deps.access.permitsOf(identity, clientId);
  return { clientId, edge: undefined, subscriptions: await subscriptionsOf(deps, record), permits };
}

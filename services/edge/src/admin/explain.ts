import { takePage, type views } from "@dunlin/admin";
import type { SessionRecord } from "@dunlin/store";
import { keys, type ClientName, type GroupTarget, type Hypothesis } from "@dunlin/wire";
import type { Session } from "../session/session.ts";
import { filterAsWritten } from "../tenants/filters.ts";
import type { Broker } from "../wiring.ts";
import { clientsOf, findClient, recall, subscriptionsOf } from "./clients.ts";
import { askEdges, askMatcher, needMatcher } from "./peers.ts";
import { asRecipient, judge, type Candidate, type Judgement } from "./verdict.ts";

export interface Question extends Hypothesis {
  readonly clientId?: string | undefined;
  readonly limit: number;
}

const idOf = ({ clientId }: views.Recipient): string => clientId;

/** Answers other edges about the clients of this one. */
export function serveExplanations(broker: Broker): void {
  const connected = ({ clientId, subscriptions, permits }: Session): Candidate => ({
    clientId,
    edge: broker.node.id,
    subscriptions: subscriptions.all(),
    permits,
  });
  broker.node.mesh.serve({
    listRecipients: (request) => {
      const clients = clientsOf(broker, request.tenant);
      const found = clients.flatMap((client) => asRecipient(connected(client), request) ?? []);
      return { items: takePage(found, idOf, request).items, count: found.length };
    },
    judgeClient: (request) => {
      const client = findClient(broker, request);
      return client === undefined ? null : judge(connected(client), request);
    },
    listConnectedAmong: (sessions) =>
      sessions.filter((session) => broker.connections.clients.get(session)?.isClosed === false),
  });
}

export async function explain(broker: Broker, question: Question): Promise<views.Explanation> {
  const { tenant, topic, clientId, limit } = question;
  needMatcher(broker);
  const [[targets], online] = await Promise.all([
    broker.matchers.lookUp([{ tenant, name: topic }], []),
    askEdges(broker, "listRecipients", question),
  ]);
  const stored = targets!.flatMap(({ inboxes = [] }) =>
    inboxes.map(([inbox]) => keys.sessionOfInbox(inbox)),
  );
  const connected = new Set((await askEdges(broker, "listConnectedAmong", stored)).flat());
  const offline = [...new Set(stored)].filter((session) => !connected.has(session));

  const recipients = takePage(
    online.flatMap(({ items }) => items),
    idOf,
    question,
  ).items;
  for (const session of offline.slice(0, limit - recipients.length)) {
    const record = (await broker.store.sessions.get(session))?.value;
    const recipient = record && asRecipient(await offlineCandidate(broker, record), question);
    if (recipient !== undefined) recipients.push(recipient);
  }
  const groups = targets!.flatMap(({ groups = [] }) => groups).slice(0, limit);
  return {
    topic,
    recipients,
    recipientCount: online.reduce((sum, { count }) => sum + count, offline.length),
    groups: (
      await Promise.all(groups.map((group) => explainGroup(broker, group, question)))
    ).flat(),
    client: clientId === undefined ? undefined : await verdictOn(broker, { ...question, clientId }),
  };
}

async function explainGroup(
  { store, options }: Broker,
  [group, isOnline, storedQos]: GroupTarget,
  { tenant, qos }: Hypothesis,
): Promise<views.Explanation["groups"]> {
  const record = (await store.groups.get(group))?.value;
  if (record === undefined) return [];
  const { shareName, dispatcher } = record;
  const filter = filterAsWritten(options.access.tenant(tenant), record.filter);
  const outcome = isOnline ? "delivered" : qos > 0 && storedQos > 0 ? "queued" : "offline";
  return [{ shareName, filter, dispatcher: dispatcher?.edge, outcome }];
}

async function verdictOn(
  broker: Broker,
  question: Hypothesis & ClientName,
): Promise<views.Verdict> {
  const [[live], history] = await Promise.all([
    askEdges(broker, "judgeClient", question),
    recall(broker, question),
  ]);
  return { ...(live ?? (await judgeAbsent(broker, question, history))), ...history };
}

async function judgeAbsent(
  broker: Broker,
  question: Hypothesis & ClientName,
  history: views.History,
): Promise<Judgement> {
  const { tenant, clientId } = question;
  const record = (await broker.store.sessions.get(keys.session(tenant, clientId)))?.value;
  if (record?.state !== undefined) return judge(await offlineCandidate(broker, record), question);

  const found = await Promise.all([
    askEdges(broker, "findConnected", clientId),
    askMatcher(broker, "findOffline", clientId),
  ]);
  const tenants = [...new Set(found.flat(2))].filter((each) => each !== tenant).sort();
  if (tenants.length > 0) {
    const summary = `It is in another tenant, which shares no topics with this one: ${tenants.join(", ")}.`;
    return { clientId, outcome: "other_tenant", summary, tenants };
  }
  return history.lastDisconnect === undefined
    ? {
        clientId,
        outcome: "unknown",
        summary: "No client with this id is connected or has a session.",
      }
    : { clientId, outcome: "offline", summary: "It is offline, and its session has ended." };
}

async function offlineCandidate(broker: Broker, record: SessionRecord): Promise<Candidate> {
  const { clientId, identity } = record;
  const permits = broker.options.access.permitsOf(identity, clientId);
  return {
    clientId,
    edge: undefined,
    subscriptions: await subscriptionsOf(broker, record),
    permits,
  };
}

// Where a message would go. It asks what a real one would: this edge's router, the subscribers' edges
// and the inboxes' owners. None of their decisions is repeated here.
import { takePage, type Parsed, type views } from "@dunlin/admin";
import type { Prospect } from "@dunlin/wire";
import type { EdgeLimits } from "../../options.ts";
import type { Router } from "../../publish/router.ts";
import type { ConnectorRoutes } from "../../routing/connector-routes.ts";
import { byTarget } from "../../routing/recipient.ts";
import { findRoute, type RouteFinderDeps } from "../../routing/find-route.ts";
import { filterAsWritten } from "../../tenants/filters.ts";
import { historyOf } from "../client-history.ts";
import { findSession } from "../clients.ts";
import { needMatcher } from "../need-matcher.ts";
import { foreseeDeliveries, thisEdge, type ConnectedDeps } from "./connected.ts";
import { supposeWithin } from "./hypothesis.ts";
import { foreseeInboxes, type InboxesDeps } from "./inboxes.ts";
import { judgeNonRecipient, missOf, type NonRecipientDeps } from "./non-recipient.ts";
import { Outcomes } from "./outcomes.ts";
import {
  storedIdsOf,
  offlineSession,
  refusalByRules,
  type StoredClientsDeps,
} from "./stored-clients.ts";
import { summaryOf } from "./summaries.ts";

export type ExplainDeps = StoredClientsDeps &
  ConnectedDeps &
  InboxesDeps &
  NonRecipientDeps &
  RouteFinderDeps & {
    readonly limits: EdgeLimits;
    readonly router: Pick<Router, "needsStore">;
    readonly connectorRoutes: Pick<ConnectorRoutes, "match">;
  };

type Question = Parsed<"explain">;

const NO_ROOM: views.Explanation["refusal"] = {
  reason: "quota_exceeded",
  summary: "The publisher would be refused, since there is no room to store the message.",
};

/** Answers other edges about the clients of this one. */
export function serveExplanations(deps: ExplainDeps): void {
  deps.cluster.mesh.serve({
    foreseeDeliveries: (request) => foreseeDeliveries(deps, request),
    findMiss: (request) => {
      const session = findSession(deps, request);
      if (session === undefined) return null;
      const miss = missOf(session.rights, session.subscriptions.all(), request.topic);
      return { ...miss, ...thisEdge(deps.cluster) };
    },
  });
}

export async function explain(
  deps: ExplainDeps,
  question: Question,
  seesOtherTenants: boolean,
): Promise<views.Explanation> {
  const { cluster, router, limits } = deps;
  const { tenant, topic, clientId, limit } = question;
  needMatcher(cluster);
  const supposed = supposeWithin(limits, question);
  const route = await findRoute(deps, tenant, topic);
  const connectors = deps.connectorRoutes.match(tenant, topic);
  const [edges, inboxes, forbidden] = await Promise.all([
    cluster.mesh.callEdges("foreseeDeliveries", {
      ...question,
      groups: route.groups.map(([key]) => key),
    }),
    foreseeInboxes(deps, route, connectors, supposed),
    refusalByRules(deps, question),
  ]);
  const { message, publisherSession } = supposed;
  const isStoreFull =
    !router.hasRoom(false) && router.needsStore(route, connectors, publisherSession, message);
  const isRefused = forbidden !== undefined || isStoreFull;
  const isRefusedByInbox =
    message.qos > 0 &&
    [...inboxes.byClientId.values(), ...inboxes.byKey.values()].includes("refused");
  const outcomes = new Outcomes(router, { ...supposed, route, edges, inboxes, isRefused });

  const connected = byTarget(
    edges.flatMap(({ prospects }) => prospects),
    (each) => each.clientId,
  );
  const prospectOf = async (id: string): Promise<Prospect | undefined> => {
    if (connected.has(id)) return outcomes.ofConnected(connected.get(id)!);
    const stored = await offlineSession(deps, tenant, id);
    return stored && outcomes.ofOffline(...stored);
  };
  // Offline ones are listed only if there is room for all that are connected, who are then all known.
  const stored = storedIdsOf(route);
  const offline = takePage(
    stored.filter((id) => !connected.has(id)),
    String,
    { limit },
  ).items;
  const listed = [...takePage([...connected.keys()], String, { limit }).items, ...offline];
  const [prospects, groups, asked] = await Promise.all([
    Promise.all(listed.slice(0, limit).map(prospectOf)),
    Promise.all(route.groups.slice(0, limit).map(([key]) => describeGroup(deps, key, outcomes))),
    clientId === undefined ? undefined : prospectOf(clientId),
  ]);
  return {
    topic,
    refusal: forbidden ?? (isRefusedByInbox ? NO_ROOM : undefined),
    recipients: prospects.filter((each) => each !== undefined).map(viewOf),
    recipientCount: edges.reduce((sum, { unstoredCount }) => sum + unstoredCount, stored.length),
    groups: groups.flat(),
    connectors: connectors.map(({ name, type, filter, key }) => ({
      name,
      type,
      filter,
      ...outcomes.ofConnector(key),
    })),
    client:
      clientId === undefined
        ? undefined
        : await verdictOn(deps, { ...question, clientId }, asked, seesOtherTenants),
  };
}

async function describeGroup(
  { cluster, journals, access }: ExplainDeps,
  key: string,
  outcomes: Outcomes,
): Promise<views.Explanation["groups"]> {
  const record = (await journals.ask(key, "readGroup", key))?.value;
  if (record === undefined) return [];
  const { tenant, shareName, dispatcher } = record;
  const filter = filterAsWritten(access.tenant(tenant), record.filter);
  return [
    {
      shareName,
      filter,
      dispatcher: dispatcher?.edge,
      dispatcherName: dispatcher && cluster.membership.nameOf(dispatcher.edge),
      ...outcomes.ofGroup(key),
    },
  ];
}

async function verdictOn(
  deps: ExplainDeps,
  question: Question & { clientId: string },
  prospect: Prospect | undefined,
  seesOtherTenants: boolean,
): Promise<views.Verdict> {
  const { tenant, clientId, topic, qos } = question;
  const history = await historyOf(deps, { tenant, clientId });
  if (prospect !== undefined)
    return { ...viewOf(prospect), summary: summaryOf(prospect, qos), ...history };
  const [connected] = await deps.cluster.mesh.callEdges("findMiss", { tenant, clientId, topic });
  const stored = connected ? undefined : await offlineSession(deps, tenant, clientId);
  const miss = connected ?? (stored && missOf(...stored, topic));
  return {
    ...(await judgeNonRecipient(deps, question, miss, history, seesOtherTenants)),
    ...history,
  };
}

function viewOf(prospect: Prospect): views.Recipient {
  const { clientId, outcome, reason, filter, edge, edgeName, shareName, rule } = prospect;
  const isSent = outcome === "delivered" || outcome === "queued" || outcome === "group_member";
  const qos = isSent ? prospect.qos : undefined;
  return { clientId, outcome, reason, filter, qos, edge, edgeName, shareName, rule };
}

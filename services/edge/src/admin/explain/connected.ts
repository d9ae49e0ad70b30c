// What this edge would do with a message for its own clients. The parts that deliver are asked, and
// nothing is decided here.
import { takePage } from "@dunlin/admin";
import type { Answer, CallRequest, Prospect } from "@dunlin/wire";
import type { Cluster } from "../../cluster.ts";
import type { Directory } from "../../groups/directory.ts";
import { mayTake, type LocalMember, type Members } from "../../groups/members.ts";
import { isTooLargeToMove } from "../../groups/rotation.ts";
import { goesByInbox, type LocalSubscribers } from "../../routing/local-subscribers.ts";
import { idsOf, lowerQos, type Recipient } from "../../routing/recipient.ts";
import type { Subscriber } from "../../routing/subscriber.ts";
import type { Session } from "../../session/session.ts";
import { suppose, type Supposed } from "./hypothesis.ts";

export interface ConnectedDeps {
  readonly cluster: Cluster;
  readonly sessions: ReadonlyMap<string, Session>;
  readonly local: Pick<LocalSubscribers, "recipientsOf">;
  readonly members: Pick<Members, "of">;
  readonly directory: Pick<Directory, "dispatchers">;
}

export function foreseeDeliveries(
  deps: ConnectedDeps,
  request: CallRequest<"foreseeDeliveries">,
): Answer<"foreseeDeliveries"> {
  const { cluster, sessions, local, members, directory } = deps;
  const { tenant, topic, groups, limit } = request;
  const supposed = suppose(request);
  const own = local
    .recipientsOf(tenant, topic)
    .filter(({ target }) => sessions.has(target.sessionKey));
  const shared = groups.flatMap((group) =>
    members.of(group).map((each) => asMember(each, supposed)),
  );

  const clientIds = new Set(
    [...own.map(({ target }) => target), ...shared].map((each) => each.clientId),
  );
  const listed = new Set([...takePage([...clientIds], String, { limit }).items, request.clientId]);
  const prospects = [
    ...own
      .filter(({ target }) => listed.has(target.clientId))
      .map((recipient) =>
        asSubscriber(sessions.get(recipient.target.sessionKey)!, recipient, supposed),
      ),
    ...shared.filter(({ clientId }) => listed.has(clientId)),
  ];
  const storedIds = new Set([
    ...own.filter(({ target }) => target.isPersistent).map(({ target }) => target.clientId),
    ...groups
      .flatMap((group) => members.of(group))
      .flatMap(({ member }) =>
        member.inbox !== undefined && member.qos > 0 ? member.clientId : [],
      ),
  ]);
  const takers = shared.filter(({ outcome }) => outcome === "group_member");
  return {
    prospects: prospects.map((prospect) => ({ ...prospect, ...thisEdge(cluster) })),
    unstoredCount: clientIds.size - storedIds.size,
    takingGroups: [...new Set(takers.map(({ group }) => group!))],
    fullGroups: groups.filter((group) =>
      directory.dispatchers.get(group)?.isFullFor(supposed.message),
    ),
  };
}

export function thisEdge({ id, membership }: Cluster): Pick<Prospect, "edge" | "edgeName"> {
  return { edge: id, edgeName: membership.nameOf(id) };
}

function asSubscriber(
  { clientId, deliveries, rights }: Session,
  recipient: Recipient<Subscriber>,
  { message, publisherSession }: Supposed,
): Prospect {
  const { topic } = message;
  const found = { clientId, filter: deliveries.filterFor(topic) };
  const grant = recipient.grantFor(publisherSession);
  if (grant === undefined) return { ...found, outcome: "no_local" };
  if (!deliveries.mayReceive(topic)) {
    const { rule } = rights.permits.explain(...deliveries.denialOf(topic));
    return { ...found, outcome: "denied", rule };
  }
  const qos = lowerQos(message.qos, grant.qos);
  const isByInbox = goesByInbox(deliveries, qos);
  const isBehind = deliveries.wouldQueue(qos);
  const isQueueFull = isBehind && !isByInbox && deliveries.backlog?.isFullFor(message);
  if (isQueueFull) return { ...found, outcome: "dropped", reason: "queue_full" };
  if (!deliveries.sink.fits(message, qos, grant.subscriptionIds))
    return { ...found, outcome: "dropped", reason: "too_large", isByInbox };
  return { ...found, outcome: "delivered", qos, isByInbox, isBehind };
}

function asMember(local: LocalMember, { message }: Supposed): Prospect {
  const { group, member, text, shareName, session } = local;
  const { deliveries } = session;
  const found = { clientId: member.clientId, filter: text, shareName, group };
  if (!mayTake(local, message.topic)) {
    const { permits } = deliveries.owner.rights;
    const denial = session.subscriptions.isForbidden(text)
      ? (["subscribe", text] as const)
      : deliveries.denialOf(message.topic);
    return { ...found, outcome: "denied", rule: permits.explain(denial[0], denial[1]).rule };
  }
  const qos = lowerQos(message.qos, member.qos);
  if (
    isTooLargeToMove(member, message) ||
    !deliveries.sink.fits(message, qos, idsOf(member.subscriptionId))
  )
    return { ...found, outcome: "dropped", reason: "too_large" };
  return { ...found, outcome: "group_member", qos };
}

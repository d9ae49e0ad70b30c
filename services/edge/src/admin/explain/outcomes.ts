// Puts together what the router, the edges and the partitions' owners would each do. It does no I/O.
import type { views } from "@dunlin/admin";
import { matches } from "@dunlin/topic";
import { keys, type Answer, type GroupTarget, type InboxFate, type Prospect } from "@dunlin/wire";
import type { Router } from "../../publish/router.ts";
import { lowerQos, type Recipient } from "../../routing/recipient.ts";
import type { Route, StoredSubscriber } from "../../routing/route.ts";
import { foremostOf, type SubscriptionSpec } from "../../subscribe/subscriptions.ts";
import type { Rights } from "../../tenants/rights.ts";
import type { Supposed } from "./hypothesis.ts";
import type { InboxFates } from "./inboxes.ts";

type GroupFate = Pick<views.Explanation["groups"][number], "outcome" | "reason">;
type Loss = { outcome: "dropped" | "refused"; reason?: string };

const LOSSES: Record<InboxFate, Loss | undefined> = {
  kept: undefined,
  full: { outcome: "dropped", reason: "inbox_full" },
  endsSession: { outcome: "dropped", reason: "session_ended" },
  gone: { outcome: "dropped", reason: "inbox_gone" },
  refused: { outcome: "refused" },
};

/** A client with several matching subscriptions is listed by the one that serves it best. */
const RANKING: readonly Prospect["outcome"][] = [
  "delivered",
  "queued",
  "group_member",
  "refused",
  "dropped",
  "denied",
  "offline",
  "no_local",
];

export interface Findings extends Supposed {
  readonly route: Route;
  readonly edges: readonly Answer<"foreseeDeliveries">[];
  readonly inboxes: InboxFates;
  /** Whether the publisher is refused before the message goes anywhere. */
  readonly isRefused: boolean;
}

export class Outcomes {
  private readonly storedByClientId: ReadonlyMap<string, Recipient<StoredSubscriber>>;
  private readonly groups: ReadonlyMap<string, GroupFate>;

  constructor(
    private readonly router: Pick<Router, "appender" | "mayWait">,
    private readonly found: Findings,
  ) {
    const { inboxes, groups } = found.route;
    this.storedByClientId = new Map(inboxes.map((each) => [each.target.principal.clientId, each]));
    this.groups = new Map(groups.map((group) => [group[0], this.judgeGroup(group)]));
  }

  ofGroup(key: string): GroupFate {
    return this.groups.get(key)!;
  }

  ofConnector(key: string): Pick<views.Explanation["connectors"][number], "outcome" | "reason"> {
    const { inboxes, message, isRefused } = this.found;
    if (isRefused) return { outcome: "refused" };
    const fate = inboxes.byKey.get(key)!;
    if (fate === "refused" && message.qos === 0)
      return { outcome: "dropped", reason: "connector_store_full" };
    return LOSSES[fate] ?? { outcome: "queued" };
  }

  /** Takes what the client's edge has said of each of its subscriptions. */
  ofConnected(prospects: readonly Prospect[]): Prospect {
    return bestOf(
      prospects.map((each) => {
        // The edge's own reason for a drop is moot if the message never gets there.
        const loss = this.lossOnTheWay(each);
        return loss === undefined ? each : { ...each, outcome: loss.outcome, reason: loss.reason };
      }),
    )!;
  }

  /** Undefined if none of its subscriptions matches. */
  ofOffline(rights: Rights, subscriptions: readonly SubscriptionSpec[]): Prospect | undefined {
    const matching = subscriptions.filter(({ filter }) =>
      matches(filter, this.found.message.topic),
    );
    const own = foremostOf(matching.filter(({ shareName }) => shareName === undefined));
    const shared = matching.filter(({ shareName }) => shareName !== undefined);
    return bestOf([
      ...(own === undefined ? [] : [this.offlineSubscriber(rights, own)]),
      ...shared.map((subscription) => this.offlineMember(rights, subscription)),
    ]);
  }

  private judgeGroup(target: GroupTarget): GroupFate {
    const { message, edges, inboxes, isRefused } = this.found;
    const [key, isOnline, , storedMembers] = target;
    if (isRefused) return { outcome: "refused" };
    const fate = inboxes.byKey.get(key);
    if (fate === undefined && !isOnline)
      return { outcome: message.qos > 0 && storedMembers.length > 0 ? "denied" : "offline" };
    const loss = this.lossBeforeDispatch(key);
    if (loss) return loss;
    if (edges.some(({ takingGroups }) => takingGroups.includes(key)))
      return { outcome: "delivered" };
    if (fate !== undefined && this.router.mayWait(target, message.topic))
      return { outcome: "queued" };
    return { outcome: "dropped", reason: "no_member_can_take_it" };
  }

  /** What would keep the message from reaching a connected client's edge. */
  private lossOnTheWay({ clientId, outcome, group, isByInbox }: Prospect): GroupFate | undefined {
    if (outcome === "denied" || outcome === "no_local") return undefined;
    if (this.found.isRefused) return LOSSES.refused;
    if (group === undefined)
      return isByInbox ? LOSSES[this.found.inboxes.byClientId.get(clientId) ?? "kept"] : undefined;
    if (outcome !== "group_member") return this.lossBeforeDispatch(group);
    return this.ofGroup(group).outcome === "delivered" ? undefined : this.ofGroup(group);
  }

  /** What would keep the message from being offered to any member of a group. */
  private lossBeforeDispatch(key: string): Loss | undefined {
    const { edges, inboxes } = this.found;
    const fate = inboxes.byKey.get(key);
    if (fate !== undefined) return LOSSES[fate];
    const isFull = edges.some(({ fullGroups }) => fullGroups.includes(key));
    return isFull ? { outcome: "dropped", reason: "group_queue_full" } : undefined;
  }

  private offlineSubscriber(rights: Rights, { text }: SubscriptionSpec): Prospect {
    const { message, publisherSession, inboxes, isRefused } = this.found;
    const { clientId } = rights;
    const found = { clientId, filter: text };
    const recipient = this.storedByClientId.get(clientId);
    const grant = recipient?.grantFor(publisherSession);
    if (recipient === undefined || grant === undefined)
      return { ...found, outcome: recipient ? "no_local" : "offline" };
    const way = this.router.appender.wayTo(recipient, publisherSession, message.topic);
    if (way === undefined || message.qos === 0) return { ...found, outcome: "offline" };
    if (way === "withheld") return { ...found, ...denial(rights, message.topic) };
    const loss = LOSSES[isRefused ? "refused" : inboxes.byClientId.get(clientId)!];
    return { ...found, ...(loss ?? { outcome: "queued", qos: lowerQos(message.qos, grant.qos) }) };
  }

  private offlineMember(rights: Rights, subscription: SubscriptionSpec): Prospect {
    const { tenant, message } = this.found;
    const { text, filter, shareName, qos } = subscription;
    const found = { clientId: rights.clientId, filter: text, shareName };
    if (!rights.mayReceive(message.topic)) return { ...found, ...denial(rights, message.topic) };
    const fate = this.groups.get(keys.group(tenant, shareName!, filter));
    if (fate?.outcome === "queued") return { ...found, ...fate, qos: lowerQos(message.qos, qos) };
    const isLost = fate?.outcome === "refused" || fate?.reason === "inbox_full";
    return { ...found, ...(isLost ? fate : { outcome: "offline" }) };
  }
}

function denial({ permits }: Rights, topic: string): Pick<Prospect, "outcome" | "rule"> {
  return { outcome: "denied", rule: permits.explain("receive", topic).rule };
}

function bestOf(prospects: Prospect[]): Prospect | undefined {
  return prospects.sort((a, b) => RANKING.indexOf(a.outcome) - RANKING.indexOf(b.outcome))[0];
}

import { Outcome } from "@dunlin/cluster";
import type { Message } from "@dunlin/protocol";
import { decodeTrace, type Spans } from "@dunlin/telemetry";
import { keys, type GroupMember, type GroupName } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import type { Deliveries } from "../delivery/deliveries.ts";
import { GroupDelivery, type Report } from "../delivery/group-delivery.ts";
import type { InboxFeed } from "../delivery/inbox-feed.ts";
import type { DeliveryObserver } from "../observe/delivery-observer.ts";
import { TracedDelivery } from "../observe/traced-delivery.ts";
import { idsOf, lowerQos } from "../routing/recipient.ts";
import type { LocalSubscription } from "../routing/subscriber.ts";
import type { Directory } from "./directory.ts";

/** A member that never acknowledges keeps at most this many of its group's messages from the rest. */
const MEMBER_WINDOW_MAX = 256;

/** A session, as its groups see it. */
export interface GroupSubscriber {
  readonly deliveries: Deliveries;
  /** Only a persistent session has one. */
  readonly feed: InboxFeed | undefined;
  readonly packetBytesMax: number | undefined;
  readonly subscriptions: { isForbidden(text: string): boolean };
}

export interface SharedSubscription extends LocalSubscription {
  readonly shareName: string | undefined;
}

export interface LocalMember {
  readonly group: string;
  readonly shareName: string;
  readonly session: GroupSubscriber;
  readonly member: GroupMember;
  readonly text: string;
}

/** The dispatcher checks the rules too, but its edge may not have read the same ones yet. */
export function mayTake({ session, text }: LocalMember, topic: string): boolean {
  return session.deliveries.mayReceive(topic) && !session.subscriptions.isForbidden(text);
}

/** The members of share groups that are connected to this edge. */
export class Members {
  private readonly byId = new Map<number, LocalMember>();
  private readonly bySubscription = new Map<SharedSubscription, LocalMember>();
  private readonly byGroup = new Map<string, { name: GroupName; members: Set<LocalMember> }>();
  /** Those that have given a message back because this edge's rules withhold it. */
  private readonly forbidden = new Set<LocalMember>();
  private lastId = 0;

  constructor(
    private readonly cluster: Cluster,
    private readonly spans: Spans,
    private readonly directory: Pick<Directory, "find" | "forget">,
  ) {
    const { mesh, membership, scope } = cluster;
    mesh.serve({
      listMembers: (group) => this.of(group).map(({ member }) => member),
    });
    // Restart lost dispatchers now: a stored backlog would otherwise wait for the next publish.
    membership.onEdgeLoss(() => {
      for (const { name } of this.byGroup.values()) scope.spawn(directory.find(name));
    });
  }

  of(group: string): LocalMember[] {
    const members = this.byGroup.get(group)?.members ?? [];
    return [...members].filter(({ session }) => !session.deliveries.isClosed);
  }

  /** Resolves when the dispatcher assigns to the member. */
  async join(
    session: GroupSubscriber,
    subscription: SharedSubscription,
    previous?: SharedSubscription,
  ): Promise<void> {
    const { deliveries } = session;
    const { tenant, sessionKey, clientId, inbox, rights } = deliveries.owner;
    const { filter, qos, retainAsPublished, subscriptionId } = subscription;
    const name = { tenant, shareName: subscription.shareName!, filter };
    const group = keys.group(tenant, name.shareName, filter);
    const id = (previous && this.unlist(previous).member.id) ?? ++this.lastId;
    const window = Math.min(deliveries.window.sizeMax, MEMBER_WINDOW_MAX);
    const member = {
      id,
      session: sessionKey,
      clientId,
      identity: rights.identity,
      qos,
      retainAsPublished,
      subscriptionId,
      window,
      packetBytesMax: session.packetBytesMax,
      inbox,
    };
    const local = { group, shareName: name.shareName, session, member, text: subscription.text };
    this.byId.set(id, local);
    this.bySubscription.set(subscription, local);
    const listed = this.byGroup.get(group) ?? { name, members: new Set() };
    this.byGroup.set(group, listed);
    listed.members.add(local);

    const { directory, cluster } = this;
    while (!(await cluster.mesh.call(await directory.find(name), "addMember", { group, member }))) {
      directory.forget(group);
    }
  }

  async leave(subscription: SharedSubscription): Promise<void> {
    const { group, member } = this.unlist(subscription);
    // Only a dispatcher acts on this. One that takes over later lists the members afresh.
    await this.cluster.mesh.callEdges("removeMember", { group, id: member.id });
  }

  onAssign(id: number, message: Message, report: Report, nowMs: number): void {
    const local = this.byId.get(id);
    if (local === undefined) return report(Outcome.Gone);
    const { session, member, text } = local;
    const { deliveries } = session;
    const { clientId } = deliveries;
    const qos = lowerQos(message.qos, member.qos);
    let delivery: DeliveryObserver = new GroupDelivery(report);
    if (message.trace !== undefined) {
      const traced = { topic: message.topic, client: { clientId, filterFor: () => text }, qos };
      delivery = new TracedDelivery(this.spans, decodeTrace(message.trace), traced, delivery);
    }
    if (!mayTake(local, message.topic)) {
      this.forbidden.add(local);
      return deliveries.drop("not_authorized", delivery);
    }
    const retain = message.retain && member.retainAsPublished;
    deliveries.offer(message, qos, retain, idsOf(member.subscriptionId), delivery, nowMs);
  }

  onInboxAssign(id: number, index: number, untilFinished: boolean, report: Report): void {
    const session = this.byId.get(id)?.session;
    if (session === undefined || session.deliveries.isClosed) report(Outcome.Gone);
    else session.feed!.onAssign(new GroupDelivery(report), index, untilFinished);
  }

  /** A dispatcher offers what was given back again when it hears of a member. */
  onRulesChanged(): void {
    const { mesh, scope } = this.cluster;
    for (const { group, member } of this.forbidden) {
      scope.spawn(mesh.callEdges("addMember", { group, member }));
    }
    this.forbidden.clear();
  }

  private unlist(subscription: SharedSubscription): LocalMember {
    const local = this.bySubscription.get(subscription)!;
    this.bySubscription.delete(subscription);
    this.byId.delete(local.member.id);
    this.forbidden.delete(local);
    const { members } = this.byGroup.get(local.group)!;
    members.delete(local);
    if (members.size === 0) this.byGroup.delete(local.group);
    return local;
  }
}

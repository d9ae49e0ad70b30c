import { Outcome } from "@dunlin/cluster";
import { ProtocolError, ReasonCode, type Message } from "@dunlin/protocol";
import { keys, type GroupMember, type GroupName } from "@dunlin/wire";
import { GroupDelivery } from "../delivery/group-delivery.ts";
import type { DeliveryObserver } from "../observe/delivery-observer.ts";
import { TracedDelivery } from "../observe/traced-delivery.ts";
import { idsOf, lowerQos } from "../routing/recipient.ts";
import type { Session } from "../session/session.ts";
import type { Subscription } from "../subscribe/subscriptions.ts";
import type { Broker } from "../wiring.ts";

/** A member that never acknowledges keeps at most this many of its group's messages from the rest. */
const MEMBER_WINDOW_MAX = 256;

type Report = (outcome: number) => void;

interface Local {
  readonly group: string;
  readonly client: Session;
  readonly member: GroupMember;
  readonly text: string;
}

/** The members of share groups that are connected to this edge. */
export class Members {
  private readonly byId = new Map<number, Local>();
  private readonly bySubscription = new Map<Subscription, Local>();
  private readonly byGroup = new Map<string, { name: GroupName; members: Set<Local> }>();
  private lastId = 0;

  constructor(private readonly broker: Broker) {
    const { mesh, membership, scope } = broker.node;
    mesh.serve({
      evictMember: (id) => {
        const cause = "its share group has too much waiting for it";
        this.byId
          .get(id)
          ?.client.connection.fail(new ProtocolError(ReasonCode.QuotaExceeded, cause));
        return null;
      },
      listMembers: (group) =>
        [...(this.byGroup.get(group)?.members ?? [])]
          .filter(({ client }) => !client.isClosed)
          .map(({ member }) => member),
    });
    // A dispatcher that has left may have had a backlog, which no publisher would come asking about.
    membership.onEdgeLoss(() => {
      for (const { name } of this.byGroup.values()) scope.spawn(broker.directory.find(name));
    });
  }

  /** Resolves when the dispatcher deals to the member. */
  async join(client: Session, subscription: Subscription, previous?: Subscription): Promise<void> {
    const { tenant, session, clientId, identity, inbox, deliveries } = client;
    const { filter, qos, retainAsPublished, subscriptionId } = subscription;
    const name = { tenant, shareName: subscription.shareName!, filter };
    const group = keys.group(tenant, name.shareName, filter);
    const id = (previous && this.unlist(previous).member.id) ?? ++this.lastId;
    const window = Math.min(deliveries.window.sizeMax, MEMBER_WINDOW_MAX);
    const member = {
      id,
      session,
      clientId,
      identity,
      qos,
      retainAsPublished,
      subscriptionId,
      window,
      inbox,
    };
    const local = { group, client, member, text: subscription.text };
    this.byId.set(id, local);
    this.bySubscription.set(subscription, local);
    const listed = this.byGroup.get(group) ?? { name, members: new Set() };
    this.byGroup.set(group, listed);
    listed.members.add(local);

    const { directory, node } = this.broker;
    while (!(await node.mesh.call(await directory.find(name), "addMember", { group, member }))) {
      directory.forget(group);
    }
  }

  async leave(subscription: Subscription): Promise<void> {
    const { group, member } = this.unlist(subscription);
    // Only a dispatcher acts on this. One that takes over later lists the members afresh.
    await this.broker.node.mesh.callEdges("removeMember", { group, id: member.id });
  }

  onAssign(id: number, message: Message, report: Report, nowMs: number): void {
    const local = this.byId.get(id);
    if (local === undefined) return report(Outcome.Gone);
    const {
      client: { clientId, deliveries, subscriptions },
      member,
      text,
    } = local;
    const qos = lowerQos(message.qos, member.qos);
    let deal: DeliveryObserver = new GroupDelivery(report);
    if (message.trace !== undefined) {
      deal = new TracedDelivery(
        this.broker.node.spans,
        message,
        { clientId, filter: text, qos },
        deal,
      );
    }
    // The dispatcher has checked too, but its edge may not have read the same rules yet.
    if (!deliveries.mayReceive(message.topic) || subscriptions.isForbidden(text)) {
      return deliveries.drop("not_authorized", deal);
    }
    const retain = message.retain && member.retainAsPublished;
    deliveries.offer(message, qos, retain, idsOf(member.subscriptionId), deal, nowMs);
  }

  onInboxAssign(id: number, revision: number, untilFinished: boolean, report: Report): void {
    const client = this.byId.get(id)?.client;
    if (client === undefined || client.isClosed) report(Outcome.Gone);
    else client.stored!.feed.onAssign(new GroupDelivery(report), revision, untilFinished);
  }

  private unlist(subscription: Subscription): Local {
    const local = this.bySubscription.get(subscription)!;
    this.bySubscription.delete(subscription);
    this.byId.delete(local.member.id);
    const { members } = this.byGroup.get(local.group)!;
    members.delete(local);
    if (members.size === 0) this.byGroup.delete(local.group);
    return local;
  }
}

import { Outcome } from "@dunlin/cluster";
import { ReasonCode, type Message } from "@dunlin/protocol";
import type { InboxEntry, InboxWriter, Quota } from "@dunlin/store";
import { Histogram, type Spans } from "@dunlin/telemetry";
import {
  keys,
  type GroupTarget,
  type InboxTarget,
  type MemberId,
  type Principal,
} from "@dunlin/wire";
import type { Directory } from "../groups/directory.ts";
import type { Dispatcher } from "../groups/dispatcher.ts";
import { groupInboxEntry } from "../groups/stored-group.ts";
import { Attribute } from "../observe/attributes.ts";
import type { Stats } from "../observe/stats.ts";
import { traceRemaining } from "../observe/traced-delivery.ts";
import type { LocalSubscribers } from "../routing/local-subscribers.ts";
import type { Lookups } from "../routing/lookups.ts";
import { lowerQos, type Grant, type Recipient } from "../routing/recipient.ts";
import type { Route } from "../routing/route.ts";
import type { Waiter } from "../routing/topic-cache.ts";
import type { Publication } from "./publication.ts";
import type { StoredReaders } from "./stored-readers.ts";
import type { UsedLinks } from "./used-links.ts";

const TIMED_ONE_IN = 16;

export interface RoutedSender extends Waiter {
  readonly sessionKey: string;
  /** A hash of the session, for groups that keep each publisher with one member. */
  readonly hash: number;
  readonly stats: Stats;
  readonly usedLinks: UsedLinks;
}

export interface RouterDeps {
  readonly lookups: Pick<Lookups, "routeOf">;
  readonly local: Pick<LocalSubscribers, "deliver">;
  readonly inboxes: Pick<InboxWriter, "admits" | "append">;
  readonly directory: Pick<Directory, "dispatcherOf"> & {
    readonly dispatchers: ReadonlyMap<string, Pick<Dispatcher, "onShare">>;
  };
  readonly readers: Pick<StoredReaders, "mayReceive" | "countWithheld">;
  readonly quota: Pick<Quota, "isFull">;
  readonly spans: Spans;
  readonly tracedDeliveriesMax: number;
}

/** Sends a message to all its recipients in one step, or to none yet, so that order holds (P4). */
export class Router {
  readonly fanOut = new Histogram([0, 1, 2, 5, 10, 100, 1000, 10_000]);
  readonly latency = new Histogram([0.0001, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10]);
  private timingChances = 0;

  constructor(private readonly deps: RouterDeps) {}

  /** Reading the clock twice would be a large part of what a lone small message costs. */
  isTimingDue(): boolean {
    return this.timingChances++ % TIMED_ONE_IN === 0;
  }

  /** False if it must wait for a route, link credit or inbox room. The publisher is resumed. */
  route(publisher: RoutedSender, publication: Publication, nowMs: number): boolean {
    const { topic, message } = publication;
    const route = this.deps.lookups.routeOf(topic, publisher);
    if (route === undefined) return false;
    const { links } = route;
    for (let index = 0; index < links.length; index++) {
      if (!links[index]!.admits(publisher)) return false;
    }

    let targetCount = route.inboxes.length + route.groups.length;
    if (targetCount > 0) {
      const isStored = this.isStored(route, publisher, publication);
      if (isStored && this.deps.quota.isFull && !publication.isWill) {
        publication.refuse(ReasonCode.QuotaExceeded);
        return true;
      }
      if (isStored && !this.deps.inboxes.admits(publisher)) return false;
      // Inboxes bypass the links, so this message could overtake an earlier QoS 0 one (P4).
      const isForInbox = isStored && route.inboxes.length > 0;
      if (isForInbox && !publisher.usedLinks.haveDelivered(publisher)) return false;
      if (!this.dispatchersAdmit(route, publisher, publication)) return false;
      publication.wasRouted = true;
      if (message.qos > 0) this.appendToSessions(route, publisher, publication);
      for (const group of route.groups) this.sendToGroup(group, publisher, publication);
    }
    for (let index = 0; index < links.length; index++) {
      const link = links[index]!;
      if (link.isClosed) continue;
      if (message.qos === 0) publisher.usedLinks.add(link);
      link.publish(topic.tenant, message, message.qos > 0 ? publication.hold() : undefined);
      targetCount++;
    }
    targetCount += this.deps.local.deliver(topic, message, publisher.sessionKey, nowMs);
    this.fanOut.observe(targetCount);
    if (targetCount === 0) {
      publication.reason = ReasonCode.NoMatchingSubscribers;
      publisher.stats.messagesWithNoSubscriber++;
    }
    return true;
  }

  private isStored(route: Route, { sessionKey }: RoutedSender, { message }: Publication): boolean {
    if (message.qos === 0) return false;
    return (
      route.inboxes.some((recipient) => this.storedGrant(recipient, sessionKey, message)) ||
      route.groups.some((group) => this.isStoredFor(group, message))
    );
  }

  /** Undefined if the message does not go into this session's inbox. */
  private storedGrant(
    recipient: Recipient<InboxTarget>,
    publisherSession: string,
    { topic }: Message,
  ): Grant | undefined {
    const grant = recipient.grantFor(publisherSession);
    if (grant === undefined || grant.qos === 0) return undefined;
    const [, , , , , principal] = recipient.target;
    return this.deps.readers.mayReceive(principal, topic) ? grant : undefined;
  }

  private isStoredFor(group: GroupTarget, { qos, topic }: Message): boolean {
    const storedMembers = group[3];
    if (qos === 0 || storedMembers.length === 0) return false;
    return storedMembers.some((member) => this.deps.readers.mayReceive(member, topic));
  }

  private dispatchersAdmit(
    route: Route,
    publisher: RoutedSender,
    publication: Publication,
  ): boolean {
    for (const target of route.groups) {
      const [group, isOnline] = target;
      if (!isOnline || this.isStoredFor(target, publication.message)) continue;
      const link = this.deps.directory.dispatcherOf(group, publisher);
      // The group may have ended with its edge, which announces nothing: ask the matchers again.
      if (link === undefined) publication.topic.route = undefined;
      if (link?.admits(publisher) !== true) return false;
    }
    return true;
  }

  private appendToSessions(route: Route, publisher: RoutedSender, publication: Publication): void {
    const { message, origin } = publication;
    let count = 0;
    let denied: Principal[] | undefined;
    for (const recipient of route.inboxes) {
      const grant = this.storedGrant(recipient, publisher.sessionKey, message);
      if (grant === undefined) {
        if (recipient.grantFor(publisher.sessionKey)?.qos)
          (denied ??= []).push(recipient.target[5]);
        continue;
      }
      const isPastCap = ++count > this.deps.tracedDeliveriesMax && message.trace !== undefined;
      const entry = {
        message: isPastCap ? message.tracedAt(undefined) : message,
        qos: lowerQos(message.qos, grant.qos),
        retain: message.retain && grant.retainAsPublished,
        subscriptionIds: grant.subscriptionIds,
        publisher: publisher.hash,
        origin,
      };
      const { target } = recipient;
      this.append(target[0], entry, route.edges, publication, target[5].clientId);
    }
    if (denied) this.deps.readers.countWithheld(denied, publication.topic.tenant, message.topic);
    if (message.trace !== undefined)
      traceRemaining(this.deps.spans, message, count - this.deps.tracedDeliveriesMax);
  }

  private append(
    inbox: string,
    entry: InboxEntry,
    edges: readonly MemberId[],
    publication: Publication,
    clientId?: string,
  ): void {
    const { message } = entry;
    publication.hold();
    if (message.trace === undefined)
      return this.deps.inboxes.append(inbox, entry, edges, publication);

    const span = this.deps.spans.begin(message.trace, "store", "client", {
      [Attribute.inbox]: clientId === undefined ? "group" : "session",
      ...(clientId !== undefined && { [Attribute.clientId]: clientId }),
    });
    this.deps.inboxes.append(inbox, { ...entry, message: message.tracedAt(span.trace) }, edges, {
      onStored: () => {
        span.end();
        publication.onStored();
      },
      onRefused: () => {
        span.end("store_full");
        publication.onRefused();
      },
    });
  }

  private sendToGroup(
    target: GroupTarget,
    publisher: RoutedSender,
    publication: Publication,
  ): void {
    const { directory, readers } = this.deps;
    const { topic, message, origin } = publication;
    const { qos } = message;
    const [group, isOnline, , storedMembers] = target;
    if (this.isStoredFor(target, message)) {
      const entry = groupInboxEntry(message, publisher.hash, origin);
      this.append(keys.groupInbox(group), entry, [], publication);
    } else if (isOnline) {
      const own = directory.dispatchers.get(group);
      if (own !== undefined) return applyOutcome(publication, own.onShare(publisher.hash, message));
      const link = directory.dispatcherOf(group, publisher)!;
      if (qos === 0) publisher.usedLinks.add(link);
      const onOutcome = qos > 0 ? settling(publication.hold()) : undefined;
      link.share(group, publisher.hash, message, onOutcome);
    } else if (qos > 0) {
      // No member may read it. The group would have had one copy, so one member stands for all.
      readers.countWithheld(storedMembers.slice(0, 1), topic.tenant, message.topic);
    }
  }
}

function applyOutcome(publication: Publication, outcome: number): void {
  if (publication.message.qos === 0) return;
  if (outcome === Outcome.Declined) publication.refuse(ReasonCode.QuotaExceeded);
  if (outcome === Outcome.Gone) publication.refuse(ReasonCode.UnspecifiedError);
}

function settling(publication: Publication): (outcome: number) => void {
  return (outcome) => {
    applyOutcome(publication, outcome);
    publication.release();
  };
}

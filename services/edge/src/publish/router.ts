import { ReasonCode, type Message } from "@dunlin/protocol";
import type { Waiter } from "@dunlin/runtime";
import { Histogram } from "@dunlin/telemetry";
import type { GroupTarget } from "@dunlin/wire";
import type { Directory } from "../groups/directory.ts";
import type { Dispatcher } from "../groups/dispatcher.ts";
import type { StoreWatch } from "../journal/store-watch.ts";
import type { Stats } from "../observe/stats.ts";
import type { Sender } from "../observe/tracer.ts";
import type { ConnectorRoutes } from "../routing/connector-routes.ts";
import type { LocalSubscribers } from "../routing/local-subscribers.ts";
import type { Lookups } from "../routing/lookups.ts";
import type { Route } from "../routing/route.ts";
import type { CachedTopic, ConnectorTarget } from "../routing/topic-cache.ts";
import { Appender, type AppenderDeps, type AppendingSender } from "./appender.ts";
import type { ConnectorAppender } from "./connector-appender.ts";
import type { GroupPlaces } from "./group-places.ts";
import type { Publication } from "./publication.ts";
import type { UsedLinks } from "./used-links.ts";

const TIMED_ONE_IN = 16;

export interface RoutedSender extends Waiter, AppendingSender {
  readonly sender: Sender;
  readonly stats: Stats;
  readonly usedLinks: UsedLinks;
  readonly groupPlaces: GroupPlaces;
}

export interface RouterDeps extends AppenderDeps {
  readonly lookups: Pick<Lookups, "routeOf">;
  readonly connectorRoutes: Pick<ConnectorRoutes, "of">;
  readonly connectorAppender: Pick<ConnectorAppender, "admits" | "append" | "drop">;
  readonly local: Pick<LocalSubscribers, "deliver">;
  readonly directory: Pick<Directory, "dispatcherOf"> & {
    readonly dispatchers: ReadonlyMap<string, Pick<Dispatcher, "onShare">>;
  };
  readonly storeWatch: Pick<StoreWatch, "isFull">;
}

/** Sends a message to all its recipients in one step, or to none yet, so that order holds (P4). */
export class Router {
  readonly fanOut = new Histogram([0, 1, 2, 5, 10, 100, 1000, 10_000]);
  readonly latency = new Histogram([0.0001, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10]);
  private timingChances = 0;
  readonly appender: Appender;

  constructor(private readonly deps: RouterDeps) {
    this.appender = new Appender(deps);
  }

  /** Reading the clock twice would be a large part of what a lone small message costs. */
  isTimingDue(): boolean {
    return this.timingChances++ % TIMED_ONE_IN === 0;
  }

  /** False if it must wait for a route, or for the credit of a link or a partition. The publisher is resumed. */
  route(publisher: RoutedSender, publication: Publication, nowMs: number): boolean {
    const { topic, message } = publication;
    const route = this.deps.lookups.routeOf(topic, publisher);
    if (route === undefined) return false;
    const { links } = route;
    for (let index = 0; index < links.length; index++) {
      if (!links[index]!.admits(publisher)) return false;
    }
    const connectors = this.connectorsFor(publisher, topic);
    if (connectors === undefined) return false;
    if (!this.hasRoom(publication.isWill)) {
      if (this.needsStore(route, connectors, publisher.sessionKey, message)) {
        publication.refuse(ReasonCode.QuotaExceeded);
        return true;
      }
    } else if (connectors.length > 0 && !this.deps.connectorAppender.admits(connectors, publisher))
      return false;

    let targetCount = route.inboxes.length + route.groups.length;
    if (message.qos === 0) {
      if (route.groups.length > 0 && !this.shareLive(route, publisher, publication)) return false;
    } else if (targetCount > 0 && !this.store(route, publisher, publication)) return false;
    if (connectors.length > 0) {
      this.storeForConnectors(connectors, publisher, publication, nowMs);
      targetCount += connectors.length;
    }
    const storedCount = targetCount;
    for (let index = 0; index < links.length; index++) {
      const link = links[index]!;
      if (link.isClosed) continue;
      if (message.qos === 0) publisher.usedLinks.add(link);
      link.publish(topic.tenant, message, message.qos > 0 ? publication.hold() : undefined);
      if (index < route.subscribedLinkCount) targetCount++;
    }
    targetCount += this.deps.local.deliver(topic, message, publisher.sessionKey, nowMs);
    publication.wentLive = targetCount > storedCount;
    this.fanOut.observe(targetCount);
    if (targetCount === 0) {
      publication.reason = ReasonCode.NoMatchingSubscribers;
      publisher.stats.messagesWithNoSubscriber++;
    }
    return true;
  }

  hasRoom(isWill: boolean): boolean {
    return isWill || !this.deps.storeWatch.isFull;
  }

  /** Whether its PUBACK would promise that it is on disk (P2), so that a full store refuses it. */
  needsStore(
    route: Route,
    connectors: readonly ConnectorTarget[],
    publisherSession: string,
    { qos, topic }: Message,
  ): boolean {
    return qos > 0 && (connectors.length > 0 || this.isForInboxes(route, publisherSession, topic));
  }

  /** Whether a group's persistent member may read the topic, and so a message may wait for it. */
  mayWait([, , , storedMembers]: GroupTarget, topic: string): boolean {
    return storedMembers.some((member) => this.deps.readers.mayReceive(member, topic));
  }

  private isForInboxes(route: Route, publisherSession: string, topic: string): boolean {
    return (
      route.groups.some((group) => group[1] || this.mayWait(group, topic)) ||
      this.appender.isForSessions(route, publisherSession, topic)
    );
  }

  /** False if it must wait. */
  private store(route: Route, publisher: RoutedSender, publication: Publication): boolean {
    const { appender } = this;
    const { topic } = publication.message;
    // Inboxes bypass the links, so this message could overtake an earlier QoS 0 one (P4).
    if (
      this.isForInboxes(route, publisher.sessionKey, topic) &&
      !(this.partitionsAdmit(route, publisher) && publisher.usedLinks.haveDelivered(publisher))
    )
      return false;
    publication.wasRouted = true;
    appender.toSessions(route, publisher, publication);
    for (const target of route.groups) {
      const [group, isOnline, , storedMembers] = target;
      const mayWait = this.mayWait(target, topic);
      if (isOnline || mayWait) {
        appender.toGroup(group, mayWait, publisher, publication);
        publisher.groupPlaces.onAppended(group);
      } else {
        // No member may read it. The group would have had one copy, so one member stands for all.
        appender.withhold(storedMembers.slice(0, 1), publication);
      }
    }
    return true;
  }

  /** Undefined until the connectors are known. One that brought a message does not send it back. */
  private connectorsFor(
    publisher: RoutedSender,
    topic: CachedTopic,
  ): readonly ConnectorTarget[] | undefined {
    const matching = this.deps.connectorRoutes.of(topic, publisher);
    const { connector } = publisher.sender;
    return connector ? matching?.filter(({ name }) => name !== connector) : matching;
  }

  private storeForConnectors(
    connectors: readonly ConnectorTarget[],
    publisher: RoutedSender,
    publication: Publication,
    nowMs: number,
  ): void {
    const { connectorAppender } = this.deps;
    if (!this.hasRoom(publication.isWill))
      return connectorAppender.drop(connectors, publication.message.trace);
    publication.wasRouted = true;
    connectorAppender.append(connectors, publisher, publication, nowMs);
  }

  private partitionsAdmit({ inboxes, groups }: Route, publisher: RoutedSender): boolean {
    const { journals } = this.deps;
    for (let from = 0, at = 1; at <= inboxes.length; at++) {
      const { partition } = inboxes[from]!.target;
      if (inboxes[at]?.target.partition === partition) continue;
      if (!journals.partitions[partition]!.admits(publisher, at - from)) return false;
      from = at;
    }
    return groups.every(([group]) => journals.of(group).admits(publisher));
  }

  /** Sends a QoS 0 message to the dispatchers of all its groups, or returns false to wait. */
  private shareLive(
    { groups }: Route,
    publisher: RoutedSender,
    { topic, message }: Publication,
  ): boolean {
    const { directory, journals } = this.deps;
    for (const [group, isOnline] of groups) {
      if (!isOnline) continue;
      const link = directory.dispatcherOf(group, publisher);
      // The group may have ended with its edge, which announces nothing: ask the matchers again.
      if (link === undefined) topic.route = undefined;
      if (!link?.admits(publisher) || !publisher.groupPlaces.of(group, journals, publisher))
        return false;
    }
    for (const [group, isOnline] of groups) {
      if (!isOnline) continue;
      const after = publisher.groupPlaces.of(group, journals, publisher)!;
      const own = directory.dispatchers.get(group);
      if (own !== undefined) own.onShare(publisher.hash, after, message);
      else {
        const link = directory.dispatcherOf(group, publisher)!;
        publisher.usedLinks.add(link);
        link.share(group, publisher.hash, after, message);
      }
    }
    return true;
  }
}

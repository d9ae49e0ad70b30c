import { ReasonCode, type Message } from "@dunlin/protocol";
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
import type { ConnectorTarget, Waiter } from "../routing/topic-cache.ts";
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
  private readonly appender: Appender;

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
    const connectors = this.connectorsFor(publisher, publication);
    if (connectors === undefined) return false;
    if (publication.isRefused) return true;

    let targetCount = route.inboxes.length + route.groups.length;
    if (message.qos === 0) {
      if (route.groups.length > 0 && !this.shareLive(route, publisher, publication)) return false;
    } else if (targetCount > 0) {
      if (!this.store(route, publisher, publication)) return false;
      if (!publication.wasRouted) return true;
    }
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

  /** False if it must wait. It is refused, and not routed, if the store is full. */
  private store(route: Route, publisher: RoutedSender, publication: Publication): boolean {
    const { appender, deps } = this;
    const { topic, message } = publication;
    const isStored =
      route.groups.some((group) => group[1] || this.mayWait(group, message)) ||
      appender.isForSessions(route, publisher, message);
    if (isStored && !this.hasRoomFor(publication)) {
      publication.refuse(ReasonCode.QuotaExceeded);
      return true;
    }
    // Inboxes bypass the links, so this message could overtake an earlier QoS 0 one (P4).
    if (
      isStored &&
      !(this.partitionsAdmit(route, publisher) && publisher.usedLinks.haveDelivered(publisher))
    )
      return false;
    publication.wasRouted = true;
    appender.toSessions(route, publisher, publication);
    for (const target of route.groups) {
      const [group, isOnline, , storedMembers] = target;
      const mayWait = this.mayWait(target, message);
      if (isOnline || mayWait) {
        appender.toGroup(group, mayWait, publisher, publication);
        publisher.groupPlaces.onAppended(group);
      } else {
        // No member may read it. The group would have had one copy, so one member stands for all.
        deps.readers.countWithheld(storedMembers.slice(0, 1), topic.tenant, message.topic);
      }
    }
    return true;
  }

  /** Undefined if it must wait. At QoS 1 and 2 it is refused if they have no room. */
  private connectorsFor(
    publisher: RoutedSender,
    publication: Publication,
  ): readonly ConnectorTarget[] | undefined {
    const { connectorRoutes, connectorAppender } = this.deps;
    const matching = connectorRoutes.of(publication.topic, publisher);
    if (matching === undefined || matching.length === 0) return matching;
    const { connector } = publisher.sender;
    const connectors = connector ? matching.filter(({ name }) => name !== connector) : matching;
    if (connectors.length === 0 || this.hasRoomFor(publication))
      return connectorAppender.admits(connectors, publisher) ? connectors : undefined;
    if (publication.message.qos > 0) publication.refuse(ReasonCode.QuotaExceeded);
    return connectors;
  }

  private storeForConnectors(
    connectors: readonly ConnectorTarget[],
    publisher: RoutedSender,
    publication: Publication,
    nowMs: number,
  ): void {
    const { connectorAppender } = this.deps;
    if (!this.hasRoomFor(publication)) return connectorAppender.drop(connectors);
    publication.wasRouted = true;
    connectorAppender.append(connectors, publisher, publication, nowMs);
  }

  private hasRoomFor({ isWill }: Publication): boolean {
    return isWill || !this.deps.storeWatch.isFull;
  }

  private mayWait([, , , storedMembers]: GroupTarget, { topic }: Message): boolean {
    return storedMembers.some((member) => this.deps.readers.mayReceive(member, topic));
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

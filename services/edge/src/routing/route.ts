import type { Link } from "@dunlin/cluster";
import { partitionOf } from "@dunlin/topic";
import type { GroupTarget, InboxTarget, MemberId, Principal, Targets } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import { byTarget, Recipient, type SubscriptionOptions } from "./recipient.ts";

/** A persistent session, wherever it is. */
export interface StoredSubscriber {
  readonly partition: number;
  readonly inbox: number;
  readonly principal: Principal;
}

/** Where a topic goes, besides this edge's own subscribers. */
export interface Route {
  /** Whether this edge has a subscriber or a tap. */
  readonly isLocal: boolean;
  /** To the other edges that have one. */
  readonly links: readonly Link[];
  /** The first this many lead to subscribers, and the rest only to taps. */
  readonly subscribedLinkCount: number;
  /** By partition. */
  readonly inboxes: readonly Recipient<StoredSubscriber>[];
  readonly groups: readonly GroupTarget[];
}

const NONE: never[] = [];
const SHARED_FILTERS_MAX = 64;

/** Builds the routes of one lookup. Topics that match the same filters share a route. */
export class RouteBuilder {
  private route: Route | undefined;
  private longer: Map<Targets, RouteBuilder> | undefined;

  routeFor(filters: readonly Targets[], cluster: Cluster, depth = 0): Route {
    const filter = filters[depth];
    if (filter === undefined) return (this.route ??= buildRoute(filters, cluster));
    let next = (this.longer ??= new Map<Targets, RouteBuilder>()).get(filter);
    if (next === undefined) this.longer.set(filter, (next = new RouteBuilder()));
    return depth < SHARED_FILTERS_MAX
      ? next.routeFor(filters, cluster, depth + 1)
      : buildRoute(filters, cluster);
  }
}

function buildRoute(filters: readonly Targets[], { id, mesh, membership }: Cluster): Route {
  const links: Link[] = [];
  let isLocal = false;
  const add = (edge: MemberId): void => {
    isLocal ||= edge === id;
    const link = edge === id ? undefined : mesh.link(edge);
    if (link !== undefined && !links.includes(link)) links.push(link);
  };
  for (const { edges } of filters) edges?.forEach(add);
  const subscribedLinkCount = links.length;
  for (const { taps } of filters) taps?.forEach(add);
  const stored = filters.flatMap((targets) => targets.inboxes ?? NONE);
  const inboxes =
    stored.length === 0 ? NONE : recipientsOf(stored, membership.roster.partitions.length);
  return {
    isLocal,
    links,
    subscribedLinkCount,
    inboxes,
    groups: filters.flatMap((targets) => targets.groups ?? NONE),
  };
}

function recipientsOf(
  targets: InboxTarget[],
  partitionCount: number,
): Recipient<StoredSubscriber>[] {
  // An inbox's number is unique within its partition.
  const byInbox = byTarget(
    targets,
    ([session, inbox]) => inbox * partitionCount + partitionOf(session, partitionCount),
  );
  const recipients = Array.from(byInbox, ([key, matching]) => {
    const [session, inbox, , , , , principal] = matching[0]!;
    const target = { partition: key % partitionCount, inbox, principal };
    return new Recipient(target, session, matching.map(optionsOf));
  });
  return recipients.sort((a, b) => a.target.partition - b.target.partition);
}

function optionsOf(target: InboxTarget): SubscriptionOptions {
  const [, , qos, noLocal, retainAsPublished, subscriptionId] = target;
  return { qos, noLocal, retainAsPublished, subscriptionId };
}

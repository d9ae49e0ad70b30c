import type { Link } from "@dunlin/cluster";
import {
  keys,
  type GroupTarget,
  type InboxTarget,
  type MemberId,
  type Targets,
} from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import { byTarget, Recipient, type SubscriptionOptions } from "./recipient.ts";

/** Where a topic goes, besides this edge's own subscribers. */
export interface Route {
  /** Every edge with a subscriber, this one included. */
  readonly edges: readonly MemberId[];
  readonly links: readonly Link[];
  readonly inboxes: readonly Recipient<InboxTarget>[];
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

function buildRoute(filters: readonly Targets[], { id, mesh }: Cluster): Route {
  const edges: MemberId[] = [];
  const links: Link[] = [];
  for (const targets of filters) {
    for (const edge of targets.edges ?? NONE) {
      if (edges.includes(edge)) continue;
      edges.push(edge);
      const link = edge === id ? undefined : mesh.link(edge);
      if (link !== undefined) links.push(link);
    }
  }
  const inboxes = recipientsOf(filters.flatMap((targets) => targets.inboxes ?? NONE));
  return { edges, links, inboxes, groups: filters.flatMap((targets) => targets.groups ?? NONE) };
}

function recipientsOf(targets: InboxTarget[]): Recipient<InboxTarget>[] {
  if (targets.length === 0) return NONE;
  return [...byTarget(targets, ([inbox]) => inbox)].map(
    ([inbox, matching]) =>
      new Recipient(matching[0]!, keys.sessionOfInbox(inbox), matching.map(optionsOf)),
  );
}

function optionsOf(target: InboxTarget): SubscriptionOptions {
  const [, qos, noLocal, retainAsPublished, subscriptionId] = target;
  return { qos, noLocal, retainAsPublished, subscriptionId };
}

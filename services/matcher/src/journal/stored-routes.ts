import { askShards } from "@dunlin/cluster";
import { coalesced } from "@dunlin/runtime";
import { userFields, type Journal, type StoredSession, type UnannouncedRoute } from "@dunlin/store";
import { shardOfFilter } from "@dunlin/topic";
import type { MemberId, ScopedFilter, StoredRoute, SubscriptionRecord } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import { askAnEdge } from "./chores.ts";

const PAGE_ROUTES_MAX = 500;

/**
 * Tells the shards' owners and the edges of a partition's subscriptions. The journal lists each
 * change until that is done, so a crash cannot leave the trie and the store apart.
 */
export class StoredRoutes {
  /** Every edge routes by the changes through this revision. */
  private routedThrough = 0;
  private isDue = false;
  private marked: Promise<unknown> = Promise.resolve();
  /** For each matcher that is rebuilding its shards, its position in the list of our routes. */
  private readonly listings = new Map<MemberId, Iterator<StoredRoute, undefined>>();

  constructor(
    private readonly cluster: Cluster,
    private readonly partition: number,
    private readonly term: number,
    private readonly journal: Journal,
  ) {}

  announceSoon(): void {
    if (this.isDue) return;
    this.isDue = true;
    this.cluster.scope.spawn(this.announce());
  }

  /** Resolves once every edge routes by the subscriptions as they are now (P1). */
  readonly announce = coalesced(async (): Promise<void> => {
    const { journal, cluster } = this;
    this.isDue = false;
    const due = [...journal.state.unannounced.values()].filter(
      ({ revision }) => revision > this.routedThrough,
    );
    if (due.length === 0) return;
    const routes = due.map((change) => this.routeAfter(change));
    await journal.flushed();
    for (let at = 0; at < routes.length; at += PAGE_ROUTES_MAX) {
      await this.send(routes.slice(at, at + PAGE_ROUTES_MAX));
    }
    this.routedThrough = due.at(-1)!.revision;
    this.marked = Promise.all([this.marked, this.tendGroups(due, routes)]).then(() => {
      cluster.scope.signal.throwIfAborted();
      journal.change({ kind: "announced", throughRevision: due.at(-1)!.revision });
    });
    cluster.scope.spawn(this.marked);
  });

  hasUnannounced(inbox: number): boolean {
    const { state } = this.journal;
    return (
      state.unannounced.size > 0 &&
      (state.sessionOf(inbox)?.routesChangedAt ?? 0) > this.routedThrough
    );
  }

  list(
    matcher: MemberId,
    shards: number[],
    isFirst: boolean,
  ): { routes: StoredRoute[]; done: boolean } {
    for (const id of this.listings.keys())
      if (!this.cluster.membership.has(id)) this.listings.delete(id);
    // If another owner began the listing, it begins again.
    const listing = (isFirst ? undefined : this.listings.get(matcher)) ?? this.all();
    this.listings.set(matcher, listing);
    const wanted = new Set(shards);
    const routes: StoredRoute[] = [];
    for (let seen = 0; seen < PAGE_ROUTES_MAX; seen++) {
      const route = listing.next().value;
      if (route === undefined) return { routes, done: this.listings.delete(matcher) };
      if (wanted.has(shardOfFilter(route.tenant, route.filter))) routes.push(route);
    }
    return { routes, done: false };
  }

  private *all(): Generator<StoredRoute, undefined> {
    for (const session of this.journal.state.sessions.values()) {
      const { subscriptions } = session;
      for (const subscription of subscriptions?.values() ?? []) {
        // It may have ended between two pages.
        if (session.subscriptions === subscriptions) yield routeOf(session, subscription);
      }
    }
  }

  private routeAfter({ inbox, tenant, text, filter }: UnannouncedRoute): StoredRoute {
    const session = this.journal.state.sessionOf(inbox);
    const subscription = session?.subscriptions?.get(text);
    return subscription?.filter === filter
      ? routeOf(session!, subscription)
      : { tenant, filter, inbox, text };
  }

  private async send(all: StoredRoute[]): Promise<void> {
    const { cluster, partition, term } = this;
    await askShards(
      cluster,
      all,
      ({ tenant, filter }) => [shardOfFilter(tenant, filter)],
      (matcher, epoch, routes) => {
        cluster.scope.signal.throwIfAborted();
        return cluster.mesh.call(matcher, "changeStoredRoutes", { epoch, partition, term, routes });
      },
    );
    // If our term had passed, they were ignored, and the answer has told us so.
    cluster.scope.signal.throwIfAborted();
    const filters = all.map(({ tenant, filter }): ScopedFilter => [tenant, filter]);
    await cluster.mesh.callEdges("invalidate", filters);
  }

  /** A group that has lost its last member must be removed, which takes a dispatcher. */
  private tendGroups(changes: UnannouncedRoute[], routes: StoredRoute[]): Promise<unknown> {
    const chores = changes.map(async ({ tenant, shareName, filter }, at) => {
      if (shareName === undefined || routes[at]!.subscriber?.subscription.qos) return;
      const name = { tenant, shareName, filter };
      await askAnEdge(this.cluster, shardOfFilter(tenant, filter), "tendGroup", () => name);
    });
    return Promise.all(chores).catch((error: unknown) => this.cluster.scope.report(error));
  }
}

function routeOf({ record, inbox }: StoredSession, subscription: SubscriptionRecord): StoredRoute {
  const { tenant, clientId, identity } = record;
  const { text, filter } = subscription;
  const principal = { clientId, identity: userFields(identity) };
  const subscriber = { session: inbox!.key, principal, subscription };
  return { tenant, filter, inbox: inbox!.number, text, subscriber };
}

import { batched } from "@dunlin/runtime";
import { shardOfFilter } from "@dunlin/topic";
import { TAP, type EdgeRoute, type MemberId, type ScopedFilter } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import type { Matchers } from "./matchers.ts";

const PAGE_ROUTES_MAX = 5000;
/** Changes are batched for this long, since a round trip costs as much as a thousand messages. */
const GATHER_MS = 20;

interface Interest {
  readonly route: EdgeRoute;
  holders: number;
  /** What the matcher has been told, or is being told. */
  isRouted: boolean;
  announcing: Promise<void> | undefined;
}

/**
 * This edge's routes. A change goes first to the filter's matcher and then to every edge's cache,
 * so once it is announced no edge can route by an answer that lacks it (P1).
 */
export class Announcer {
  private readonly interests = new Map<string, Interest>();
  /** For each matcher that is rebuilding its shards, its position in the list of our routes. */
  private readonly listings = new Map<MemberId, Iterator<Interest, undefined>>();

  private readonly announceChange: (change: [EdgeRoute, isWanted: boolean]) => Promise<void>;

  constructor(
    private readonly cluster: Cluster,
    matchers: Pick<Matchers, "changeRoutes">,
  ) {
    const announceChanges = async (changes: [EdgeRoute, boolean][]): Promise<void> => {
      await matchers.changeRoutes(changes);
      const filters = changes.map(([[tenant, filter]]): ScopedFilter => [tenant, filter]);
      await cluster.mesh.callEdges("invalidate", filters);
    };
    this.announceChange = batched(cluster.scope.clock, announceChanges, GATHER_MS);
    cluster.mesh.serve({
      listRoutes: ({ shards, isFirst }, matcher) => this.list(matcher, new Set(shards), isFirst),
    });
    cluster.membership.onChange(() => {
      for (const id of this.listings.keys())
        if (!cluster.membership.has(id)) this.listings.delete(id);
    });
  }

  /** Resolves once the route is announced, also when another subscriber began that. */
  hold(route: EdgeRoute): Promise<void> {
    const key = keyOf(route);
    let interest = this.interests.get(key);
    if (interest === undefined) {
      interest = { route, holders: 0, isRouted: false, announcing: undefined };
      this.interests.set(key, interest);
    }
    interest.holders++;
    return this.reconcile(key, interest);
  }

  release(route: EdgeRoute): void {
    const key = keyOf(route);
    const interest = this.interests.get(key)!;
    if (--interest.holders === 0) this.cluster.scope.spawn(this.reconcile(key, interest));
  }

  private reconcile(key: string, interest: Interest): Promise<void> {
    if (interest.isRouted !== interest.holders > 0) {
      interest.announcing ??= this.announce(key, interest);
    }
    return interest.announcing ?? Promise.resolve();
  }

  private async announce(key: string, interest: Interest): Promise<void> {
    do {
      interest.isRouted = !interest.isRouted;
      await this.announceChange([interest.route, interest.isRouted]);
    } while (interest.isRouted !== interest.holders > 0);
    interest.announcing = undefined;
    if (interest.holders === 0) this.interests.delete(key);
  }

  private list(
    matcher: MemberId,
    shards: Set<number>,
    isFirst: boolean,
  ): { routes: EdgeRoute[]; done: boolean } {
    if (isFirst) this.listings.set(matcher, this.interests.values());
    const listing = this.listings.get(matcher)!;
    const routes: EdgeRoute[] = [];
    for (let seen = 0; seen < PAGE_ROUTES_MAX; seen++) {
      const interest = listing.next().value;
      if (interest === undefined) return { routes, done: this.listings.delete(matcher) };
      const { route, isRouted } = interest;
      if (isRouted && shards.has(shardOfFilter(route[0], route[1]))) routes.push(route);
    }
    return { routes, done: false };
  }
}

function keyOf([tenant, filter, group]: EdgeRoute): string {
  if (group === TAP) return `${tenant}\0${filter}\0${TAP}`;
  return group ?? `${tenant}\0${filter}`;
}

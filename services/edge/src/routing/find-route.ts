// A topic's route, for those who publish nothing by it: `$SYS` and explain.
import { deferred } from "@dunlin/runtime";
import type { Lookups } from "./lookups.ts";
import type { Route } from "./route.ts";
import type { TopicCache } from "./topic-cache.ts";

export interface RouteFinderDeps {
  readonly topics: Pick<TopicCache, "get">;
  readonly lookups: Pick<Lookups, "routeOf">;
}

/** Free while the route is cached. */
export async function findRoute(
  deps: RouteFinderDeps,
  tenant: string,
  name: string,
): Promise<Route> {
  const topic = deps.topics.get(tenant, name);
  for (;;) {
    const known = deferred();
    const route = deps.lookups.routeOf(topic, { resume: known.resolve });
    if (route !== undefined) return route;
    await known.promise;
  }
}

/** Whether a QoS 0 message would reach a connected client or a tap. */
export async function isSubscribed(
  deps: RouteFinderDeps,
  tenant: string,
  name: string,
): Promise<boolean> {
  const { isLocal, links, groups } = await findRoute(deps, tenant, name);
  return (
    isLocal || links.some(({ isClosed }) => !isClosed) || groups.some(([, isOnline]) => isOnline)
  );
}

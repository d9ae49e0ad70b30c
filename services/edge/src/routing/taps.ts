// Listening with no client, for the admin API, and finding out who listens, for `$SYS`.
import { deferred } from "@dunlin/runtime";
import { TAP, type EdgeRoute } from "@dunlin/wire";
import type { Announcer } from "./announcer.ts";
import type { LocalSubscribers, Tap } from "./local-subscribers.ts";
import type { Lookups } from "./lookups.ts";
import type { TopicCache } from "./topic-cache.ts";

/** Resolves, with the way to stop, once the whole cluster routes to the tap. */
export async function openTap(
  { local, announcer }: { local: Pick<LocalSubscribers, "taps">; announcer: Announcer },
  tap: Tap,
): Promise<() => void> {
  const route: EdgeRoute = [tap.tenant, tap.filter, TAP];
  local.taps.add(tap);
  await announcer.hold(route);
  return () => {
    if (local.taps.delete(tap)) announcer.release(route);
  };
}

/** Whether a QoS 0 message would reach a connected client or a tap. Free while the route is cached. */
export async function isSubscribed(
  deps: { topics: TopicCache; lookups: Lookups },
  tenant: string,
  name: string,
): Promise<boolean> {
  const topic = deps.topics.get(tenant, name);
  for (;;) {
    const known = deferred();
    const route = deps.lookups.routeOf(topic, { resume: known.resolve });
    if (route !== undefined) {
      const { isLocal, links, groups } = route;
      return (
        isLocal ||
        links.some(({ isClosed }) => !isClosed) ||
        groups.some(([, isOnline]) => isOnline)
      );
    }
    await known.promise;
  }
}

// Subscriptions with no client behind them, for the admin API and `$SYS`.
import type { Message } from "@dunlin/protocol";
import { deferred } from "@dunlin/runtime";
import type { EdgeRoute } from "@dunlin/wire";
import type { Announcer } from "./announcer.ts";
import type { LocalSubscribers } from "./local-subscribers.ts";
import type { Lookups } from "./lookups.ts";
import type { LocalSubscription, Subscriber } from "./subscriber.ts";
import type { TopicCache } from "./topic-cache.ts";

/** Subscribes at QoS 0. Resolves, with the way to stop, once the whole cluster routes to it. */
export async function tap(
  { local, announcer }: { local: LocalSubscribers; announcer: Announcer },
  tenant: string,
  filter: string,
  onMessage: (message: Message) => void,
): Promise<() => void> {
  const subscriber: Subscriber = {
    sessionKey: "listener",
    clientId: "(admin API)",
    isPersistent: false,
    mayReceive: () => true,
    withhold: () => {},
    offer: (message, _qos, _retain, _ids, observer) => {
      onMessage(message);
      observer?.onFinished();
    },
  };
  const options = { qos: 0, noLocal: false, retainAsPublished: true, subscriptionId: 0 } as const;
  const subscription: LocalSubscription = { ...options, filter, text: filter, subscriber };
  const route: EdgeRoute = [tenant, filter, null];
  local.add(tenant, subscription);
  await announcer.hold(route);
  let isListening = true;
  return () => {
    if (!isListening) return;
    isListening = false;
    local.remove(tenant, subscription);
    announcer.release(route);
  };
}

/** Whether a QoS 0 message would reach anyone who is connected. Free while the route is cached. */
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

import { keys } from "@dunlin/wire";
import type { Entry } from "./ports.ts";
import type { SubscriptionRecord } from "./schemas.ts";
import type { Store } from "./store.ts";

/** The subscriptions of the persistent session with this inbox. */
export async function storedSubscriptions(
  { subscriptions }: Pick<Store, "subscriptions">,
  inbox: string,
): Promise<Entry<SubscriptionRecord>[]> {
  const storedKeys = await subscriptions.bucket.keys(keys.subscriptionsOf(inbox));
  const entries = await Promise.all(storedKeys.map((key) => subscriptions.get(key)));
  return entries.flatMap((entry) => (entry === undefined || entry.value.isRemoved ? [] : entry));
}

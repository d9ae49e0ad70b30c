import { coalesced } from "@dunlin/runtime";
import { keys } from "@dunlin/wire";
import type { Entry, Log, Storage } from "./ports.ts";
import { Records } from "./records.ts";
import { RetainedStore } from "./retained.ts";
import {
  discardSchema,
  groupSchema,
  sessionSchema,
  subscriptionSchema,
  type DiscardRecord,
  type GroupRecord,
  type SessionRecord,
  type SubscriptionRecord,
} from "./schemas.ts";

export interface Store {
  readonly retained: RetainedStore;
  readonly inboxes: Log;
  /** The newest revision among all inboxes, as of the call or later. */
  readonly lastInboxRevision: () => Promise<number>;
  readonly sessions: Records<SessionRecord>;
  readonly discards: Records<DiscardRecord>;
  readonly subscriptions: Records<SubscriptionRecord>;
  readonly groups: Records<GroupRecord>;
}

export function openStore({ inboxes, retained, sessions, subscriptions, groups }: Storage): Store {
  return {
    retained: new RetainedStore(retained),
    inboxes,
    lastInboxRevision: coalesced(async () => (await inboxes.usage()).lastRevision),
    sessions: new Records(sessions, sessionSchema),
    discards: new Records(sessions, discardSchema),
    subscriptions: new Records(subscriptions, subscriptionSchema),
    groups: new Records(groups, groupSchema),
  };
}

/** The subscriptions of the persistent session with this inbox. */
export async function storedSubscriptions(
  { subscriptions }: Pick<Store, "subscriptions">,
  inbox: string,
): Promise<Entry<SubscriptionRecord>[]> {
  const storedKeys = await subscriptions.bucket.keys(keys.subscriptionsOf(inbox));
  const entries = await Promise.all(storedKeys.map((key) => subscriptions.get(key)));
  return entries.flatMap((entry) => (entry === undefined || entry.value.isRemoved ? [] : entry));
}

import { NO_PROGRESS, ReplayCopies, type Store } from "@dunlin/store";
import { keys } from "@dunlin/wire";
import type { Inboxes } from "../delivery/inboxes.ts";
import type { Drops } from "../observe/drops.ts";
import type { Announcer } from "../routing/announcer.ts";

export interface DiscardDeps {
  readonly store: Pick<Store, "subscriptions" | "discards" | "inboxes">;
  readonly announcer: Pick<Announcer, "announceStored">;
  readonly inboxes: Pick<Inboxes, "purge">;
  readonly drops: Pick<Drops, "count">;
}

/**
 * Removes what an ended session stored: its routes, then its messages, then the reminder to do so.
 * Any edge may do it, any number of times, since an inbox's name is never used again.
 */
export async function discardInbox(
  { store, announcer, inboxes, drops }: DiscardDeps,
  inbox: string,
): Promise<void> {
  const removeSubscription = async (key: string): Promise<void> => {
    const record = (await store.subscriptions.get(key))?.value;
    if (record === undefined) return;
    if (!record.isRemoved) await store.subscriptions.put(key, { ...record, isRemoved: true });
    await announcer.announceStored([record.tenant, record.filter]);
  };
  const subscriptionKeys = await store.subscriptions.bucket.keys(keys.subscriptionsOf(inbox));
  await Promise.all(subscriptionKeys.map(removeSubscription));
  const reminder = await store.discards.get(keys.discard(inbox));
  const { ending } = reminder?.value ?? {};
  const lostCount = await inboxes.purge({ inbox, ...(ending ?? NO_PROGRESS) });
  if (ending !== undefined) drops.count(ending.reason, ending, lostCount);
  await new ReplayCopies(store.inboxes, inbox).purge();
  if (reminder !== undefined) await store.discards.erase(reminder.revision);
}

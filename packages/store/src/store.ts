import { coalesced, Records, Stream, streams, type ClusterNode } from "@dunlin/cluster";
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
  readonly inboxes: Stream;
  /** Of any inbox, as of the call or later. */
  readonly lastInboxRevision: () => Promise<number>;
  readonly sessions: Records<SessionRecord>;
  readonly discards: Records<DiscardRecord>;
  readonly subscriptions: Records<SubscriptionRecord>;
  readonly groups: Records<GroupRecord>;
}

export function openStore({ control, bulk }: ClusterNode): Store {
  const inboxes = new Stream(bulk, streams.inboxes);
  const sessions = new Stream(control, streams.sessions);
  return {
    retained: new RetainedStore(new Stream(bulk, streams.retained)),
    inboxes,
    lastInboxRevision: coalesced(async () => (await inboxes.usage()).lastRevision),
    sessions: new Records(sessions, sessionSchema),
    discards: new Records(sessions, discardSchema),
    subscriptions: new Records(new Stream(control, streams.subscriptions), subscriptionSchema),
    groups: new Records(new Stream(control, streams.groups), groupSchema),
  };
}

export { dropBefore, measureBacklog } from "./backlog.ts";
export type { InboxEntry } from "./inbox-batch.ts";
export { InboxReader, type IndexGate, type OpenItem, type Taken } from "./inbox-reader.ts";
export { findOverflow } from "./inbox-size.ts";
export { InboxWriter, type AppendWaiter, type Growth } from "./inbox-writer.ts";
export type { Origin } from "./origin.ts";
export { Quota } from "./quota.ts";
export { decodeRetained, type Retained } from "./retained.ts";
export { ReplayCopies } from "./replay-copies.ts";
export {
  newSessionState,
  NO_PROGRESS,
  type Assignee,
  type Ending,
  type GroupRecord,
  type InboxProgress,
  type ReceivedState,
  type ReplayState,
  type SessionRecord,
  type SessionState,
  type SubscriptionRecord,
} from "./schemas.ts";
export { expiresAtMs, nextDueAtMs, willDueAtMs } from "./session-deadlines.ts";
export { openStore, type Store } from "./store.ts";
export { storedSubscriptions } from "./subscriptions.ts";
export { insist } from "./insist.ts";

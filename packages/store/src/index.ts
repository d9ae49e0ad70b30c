export { dropBefore, measureBacklog } from "./backlog.ts";
export { type InboxEntry } from "./inbox-batch.ts";
export { InboxReader, type IndexGate, type OpenItem, type Taken } from "./inbox-reader.ts";
export { findOverflow } from "./inbox-size.ts";
export { type AppendWaiter, type Growth, InboxWriter } from "./inbox-writer.ts";
export { insist } from "./insist.ts";
export { type Origin } from "./origin.ts";
export {
  type Bucket,
  type Entry,
  type Follower,
  type Log,
  type ScanOptions,
  type Storage,
  StoreRefusal,
  type Stream,
  TooLarge,
  type Usage,
} from "./ports.ts";
export { Quota } from "./quota.ts";
export { Records } from "./records.ts";
export { ReplayCopies } from "./replay-copies.ts";
export { decodeRetained, type Retained, RetainedStore } from "./retained.ts";
export {
  type Assignee,
  type Ending,
  type GroupRecord,
  type InboxProgress,
  newSessionState,
  NO_PROGRESS,
  type ReceivedState,
  type ReplayState,
  type SessionRecord,
  type SessionState,
  type SubscriptionRecord,
} from "./schemas.ts";
export { expiresAtMs, nextDueAtMs, willDueAtMs } from "./session-deadlines.ts";
export { openStore, type Store, storedSubscriptions } from "./store.ts";

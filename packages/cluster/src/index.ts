export { Lanes } from "./flow/lanes.ts";
export { Life } from "./flow/life.ts";
export { Limiter } from "./flow/limiter.ts";
export { allEnded, batched, coalesced, deferred, type Deferred } from "./flow/promises.ts";
export { Queue } from "./flow/queue.ts";
export {
  DRAINING,
  MOVED,
  type Draining,
  type DueSession,
  type Answer,
  type CallName,
  type EdgeRoute,
  type GroupMember,
  type GroupName,
  type GroupTarget,
  type InboxTarget,
  type Matches,
  type Moved,
  type Principal,
  type Request,
  type ScopedFilter,
  type Targets,
  type Topics,
  type TraceWatch,
  type ReleaseCause,
} from "./links/calls.ts";
export { Outcome, type Link, type Receipt, type Traffic } from "./links/link.ts";
export type {
  ClientName,
  ClientSearch,
  ConnectedClient,
  Hypothesis,
  InboxPlace,
  ListedGroup,
  TenantPaging,
} from "./links/operator-calls.ts";
export type { Roster } from "./membership/roster.ts";
export { keys, randomId, streams, subjects, type MemberId } from "./names.ts";
export {
  checkFormatVersion,
  decoding,
  FORMAT_VERSION,
  FormatError,
  StoreRefusal,
  TooLarge,
} from "./nats/errors.ts";
export { Follower } from "./nats/follower.ts";
export { Records } from "./nats/records.ts";
export { Scan } from "./nats/scan.ts";
export { Snapshots, STORE_STREAMS, type SnapshotHeader } from "./nats/snapshot.ts";
export { Stream, type Entry, type Usage } from "./nats/stream.ts";
export { isNatsNewEnough, NATS_VERSION_MIN } from "./nats/version.ts";
export { forgetAllMembers, runMember, type ClusterNode, type Duty } from "./node.ts";
export type { ClusterOptions } from "./options.ts";
export { accountFullness, hasSpaceFor } from "./nats/capacity.ts";
export { newTraceId, type Span, type Spans, type TraceContext } from "./spans.ts";

export { MOVED, type Moved } from "./call.ts";
export {
  type Answer,
  type CallName,
  type CallRequest,
  checkRequest,
  DRAINING,
  type Draining,
  type DueSession,
  type GroupMember,
  type GroupName,
  type Handlers,
  type Overflow,
  type PartitionNews,
  type ReleaseCause,
  type Topics,
  type TraceWatch,
} from "./calls.ts";
export * from "./connectors.ts";
export { type Drop, sumDrops } from "./drops.ts";
export * from "./format.ts";
export {
  decodeFrame,
  encodeFrame,
  type Envelope,
  type Frame,
  FRAME_HEADER_BYTES,
  FrameKind,
} from "./frame.ts";
export {
  apiPrefix,
  bucket,
  CAPACITY_PROBE,
  LEASES,
  journalStream,
  keys,
  MEMBER_ID_LENGTH,
  type MemberId,
  PARTITIONS_MAX,
  randomId,
  REGISTRY,
  type StreamName,
  streams,
  subjects,
  writePrefix,
} from "./names.ts";
export {
  type ClientName,
  type ClientSearch,
  type ConnectedClient,
  type CountedClient,
  type Counts,
  type Departure,
  type LedgerCopy,
  type TenantPaging,
} from "./operator-calls.ts";
export { decodePause, encodePause } from "./pause.ts";
export { BatchReader, BatchWriter, type InboxPlace, type RecordHandler } from "./records.ts";
export type { Edited, RegistryChange } from "./registry-calls.ts";
export * from "./explain-calls.ts";
export * from "./journal/calls.ts";
export * from "./journal/fields.ts";
export * from "./journal/outputs.ts";
export * from "./journal/requests.ts";
export type * from "./routes.ts";
export { TAP } from "./routes.ts";
export * from "./stored.ts";

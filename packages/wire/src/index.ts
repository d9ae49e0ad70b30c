export {
  type Answer,
  type CallName,
  type CallRequest,
  DRAINING,
  type Draining,
  type DueSession,
  type EdgeRoute,
  type GroupMember,
  type GroupName,
  type GroupTarget,
  type Handlers,
  type InboxTarget,
  type Matches,
  MOVED,
  type Moved,
  type Principal,
  type ReleaseCause,
  type ScopedFilter,
  type Targets,
  type Topics,
  type TraceWatch,
} from "./calls.ts";
export { checkFormatVersion, decoding, FORMAT_VERSION, FormatError } from "./format.ts";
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
  CAPACITY_PROBE,
  keys,
  MEMBER_ID_LENGTH,
  type MemberId,
  randomId,
  type StreamName,
  streams,
  subjects,
  writePrefix,
} from "./names.ts";
export {
  type ClientName,
  type ClientSearch,
  type ConnectedClient,
  type Hypothesis,
  type InboxPlace,
  type ListedGroup,
  type TenantPaging,
} from "./operator-calls.ts";
export { BatchReader, BatchWriter, type RecordHandler } from "./records.ts";

export { AUDIT_BATCH_BYTES_MAX, type AuditBatch, type AuditStore } from "./audit-store.ts";
export { type Copied, copyLive, type StreamCopy, type Tail } from "./backup/live-copy.ts";
export { Rebuild } from "./backup/rebuild.ts";
export { EndMarks } from "./damage/end-marks.ts";
export {
  hasLoss,
  inspect,
  type Inspection,
  type ReadableStore,
  slotsHeldBy,
} from "./damage/inspect.ts";
export { Salvage } from "./damage/salvage.ts";
export { type Hole, Survey } from "./damage/survey.ts";
export { readRetained } from "./damage/lost-retained.ts";
export { Journal } from "./log/journal.ts";
export { Loader, type Position, type ReadableLog } from "./log/loader.ts";
export { MessageReader } from "./log/message-reader.ts";
export { RecordCache } from "./log/record-cache.ts";
export { MANIFEST_KEY } from "./log/record.ts";
export { slotsByRecord } from "./log/slots-by-record.ts";
export { type EdgeLinks } from "./owner/outputs.ts";
export { Partition } from "./owner/partition.ts";
export {
  type Allowance,
  type Bucket,
  type Entry,
  type Follower,
  type Log,
  type OptionalLog,
  type ScanOptions,
  type Storage,
  StoreRefusal,
  type Stream,
  type Usage,
} from "./ports.ts";
export { encodeRecord, Records } from "./records.ts";
export type { Gap } from "./registry/merge.ts";
export { Draft, isSameDevice, Registry } from "./registry/registry.ts";
export { PREFIXES, rowKeys } from "./registry/rows.ts";
export { liveBytesOf, TableWriter } from "./registry/table-writer.ts";
export { Table, type TableLog } from "./registry/table.ts";
export { decodeRetained, encodeRetained, type Retained } from "./retained.ts";
export { figuresOf, Room } from "./room/room.ts";
export { expiresAtMs, nextDueAtMs, willDueAtMs } from "./session-deadlines.ts";
export { type UnannouncedRoute } from "./state/entries.ts";
export { type Inbox, INBOX_PACKET_IDS } from "./state/inbox.ts";
export { NO_SLOT } from "./state/message-table.ts";
export { type RetainedTopic } from "./state/retained-topics.ts";
export { SeenOrigins } from "./state/seen-origins.ts";
export { memoryBytesOf } from "./state/sizes.ts";
export { PartitionState, type StoredSession, userFields } from "./state/state.ts";
export type { TracedDrop } from "./owner/traces.ts";

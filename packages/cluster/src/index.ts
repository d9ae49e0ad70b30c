export { appendToConnector } from "./connector-inboxes.ts";
export { InboxReader } from "./journal/inbox-reader.ts";
export type { PartitionLink, ResultWaiter } from "./journal/partition-link.ts";
export { PartitionLinks } from "./journal/partition-links.ts";
export { recordOf, type StoredConnector, StoredConnectors } from "./journal/stored-connectors.ts";
export { Ledger, sumCounts } from "./ledger.ts";
export { Link, Outcome, type Receipt, type Traffic } from "./links/link.ts";
export {
  type ClusterOptions,
  forgetAllMembers,
  type Member,
  type RoleWork,
  runMember,
} from "./member.ts";
export { forgetMember } from "./membership/forget.ts";
export { Membership } from "./membership/membership.ts";
export { readRoster } from "./membership/member-records.ts";
export {
  EMPTY_ROSTER,
  membersOf,
  type Roster,
  withLeaver,
  withOwner,
} from "./membership/roster.ts";
export { askPartition, askPartitions, askShards } from "./owners.ts";
export {
  type Catalog,
  type Connector,
  type FoundStream,
  type LeaseConnection,
  StoreLoss,
  type Transport,
} from "./ports.ts";

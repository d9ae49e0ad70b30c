// What members ask of a partition's owner without changing anything. Each is answered once all that
// the answer depends on is stored, or with MOVED.
import { z } from "zod";
import type { views } from "@dunlin/admin";
import { takes, type Call, type Moved } from "../call.ts";
import type { Drop } from "../drops.ts";
import { clientSearch, paging, tenantPaging } from "../operator-calls.ts";
import type { StoredRoute } from "../routes.ts";
import type { GroupRecord, SessionRecord, SubscriptionRecord, Versioned } from "../stored.ts";
import { INBOX_OVERFLOWS } from "./requests.ts";

const text = z.string();
const number = z.number();

function asks<Query>(query: z.ZodType<Query>): {
  gives<Answer>(): Call<{ partition: number; query: Query }, Answer | Moved>;
} {
  return takes(
    z.object({ partition: number, query }) as z.ZodType<{ partition: number; query: Query }>,
  );
}

export interface FoundSession extends Versioned<SessionRecord> {
  /** Those that are kept with its inbox. */
  readonly drops?: readonly Drop[] | undefined;
}

export interface ListedGroup {
  readonly group: string;
  readonly shareName: string;
  readonly filter: string;
  readonly dispatcher: string | undefined;
  readonly backlog: views.Backlog;
}

export interface PeekedPage {
  readonly inbox: number;
  /** The index that the inbox's next message will have. */
  readonly endIndex: number;
  readonly parcels: [index: number, parcel: string][];
}

/** What would become of a message in an inbox. */
export type InboxFate = "kept" | "full" | "endsSession" | "gone" | "refused";

/** What a partition takes of the store. */
export interface Footprint {
  /** Its journal as it lies in NATS, garbage included. */
  readonly journalBytes: number;
  /** What a cleaning would leave of that. */
  readonly liveBytes: number;
  /** Two parts of what is live: a snapshot, and the waiting messages with their index. */
  readonly snapshotBytes: number;
  readonly backlogBytes: number;
  /** The part of a snapshot that is retained values on their way to the bucket. */
  readonly unwrittenBytes: number;
  /** Its entries in the retained bucket. */
  readonly bucketBytes: number;
}

export interface TenantBytes {
  readonly inboxBytes: number;
  readonly retainedBytes: number;
}

export interface PartitionFigures extends TenantBytes {
  readonly footprint: Footprint;
  readonly retainedTopics: number;
  /** Of sessions, subscriptions, groups and the names of retained topics. */
  readonly recordBytes: number;
  /** For each tenant that was asked about. */
  readonly tenants: readonly TenantBytes[];
}

/** Null is no limit. */
export const storeLimits = z.object({
  bytesMax: number.nullable(),
  tenants: z.array(z.tuple([text, number.nullable()])),
  otherTenants: number.nullable(),
});
export type StoreLimits = z.infer<typeof storeLimits>;

/** Where a call takes a bare string, that is a key; where it takes a bare number, an inbox. */
export const partitionCalls = {
  readSessions: asks(z.array(text)).gives<(FoundSession | null)[]>(),
  readGroup: asks(text).gives<Versioned<GroupRecord> | null>(),
  readSubscriptions: asks(number).gives<SubscriptionRecord[]>(),
  /** Like `readSubscriptions`, once every edge routes by them, and with what the inbox has missed. */
  resumeSession: asks(number).gives<{ subscriptions: SubscriptionRecord[]; missedCount: number }>(),
  /** Returns once every edge routes by the subscriptions that are stored now. */
  awaitRoutes: asks(z.null()).gives<null>(),
  /** In base64. */
  readCopy: asks(z.object({ inbox: number, packetId: number })).gives<string | null>(),
  /** A page of the stored subscriptions in some shards. */
  listStoredRoutes: asks(z.object({ shards: z.array(number), isFirst: z.boolean() })).gives<{
    routes: StoredRoute[];
    done: boolean;
  }>(),

  /** Whether each filter matches a retained topic. Later values have a higher revision. */
  hasRetained: asks(z.array(z.tuple([text, text]))).gives<{ found: boolean[]; revision: number }>(),
  /** The cursor and the order are those of `TopicIndex`. */
  listRetained: asks(tenantPaging.extend({ filter: text.optional() })).gives<{
    topics: [topic: string, bytes: number][];
    done: boolean;
  }>(),
  /** For each key, its revision, and its value in base64 unless the bucket has that. */
  readRetained: asks(z.array(text)).gives<([revision: number, value?: string] | null)[]>(),
  /** For a key that the bucket should have had. The owner looks too, and raises the alarm if it is lost. */
  checkRetained: asks(text).gives<null>(),
  /** Returns once there is room for more retained values that the bucket does not have yet. */
  awaitWriteBehind: asks(z.null()).gives<null>(),
  /** Takes the tenants to tell of. */
  partitionFigures: asks(z.array(text)).gives<PartitionFigures>(),

  /** The groups whose records define a connector. */
  listConnectors: asks(z.null()).gives<Versioned<GroupRecord>[]>(),
  /** Takes the key of one of a connector's inboxes. */
  measureConnector: asks(text).gives<views.ConnectorBacklog>(),
  /** A page of a group's unfinished parcels, in base64, from an index on. It takes none of them. */
  peekGroup: asks(z.object({ key: text, from: number, limit: number })).gives<PeekedPage | null>(),
  listRetainedTenants: asks(z.null()).gives<string[]>(),

  // For operators.
  /** Takes one message's requests, each with its inboxes. QoS 0 for a connector is expendable. */
  foreseeAppends: asks(
    z.object({
      requests: z.array(z.array(z.union([number, text]))),
      bytes: number,
      isExpendable: z.boolean(),
      inboxBytesMax: number,
      inboxOverflow: z.enum(INBOX_OVERFLOWS),
    }),
  ).gives<InboxFate[][]>(),
  /** The largest inboxes, and the tenants that have the most. */
  listHolders: asks(z.null()).gives<{ inboxes: views.Holder[]; tenants: string[] }>(),
  /** Takes the tenant. */
  countStored: asks(text).gives<{ offlineSessions: number; retainedTopics: number }>(),
  listOffline: asks(clientSearch.extend({ sort: z.enum(["id", "bytes"]) })).gives<
    views.Page<views.OfflineSession>
  >(),
  /** The tenants that have an offline session with this client id. */
  findOffline: asks(text).gives<string[]>(),
  listGroups: asks(tenantPaging).gives<views.Page<ListedGroup>>(),
  /** Takes a group's key. */
  readGroupDrops: asks(text).gives<readonly Drop[]>(),
  /** For each of some groups, as `<share name>/<filter>`, its members here that are offline. */
  listOfflineMembers: asks(z.object({ tenant: text, groups: z.array(text), limit: number })).gives<
    views.Absence[]
  >(),
  listStoredTenants: asks(paging).gives<views.Page<views.Tenant>>(),
  measureInbox: asks(number).gives<views.Backlog>(),
  browseRetained: asks(tenantPaging.extend({ parent: text.optional() })).gives<
    views.Page<views.TopicNode>
  >(),
};

type Calls = typeof partitionCalls;
export type PartitionCall = keyof Calls;
export type PartitionQuery<Name extends PartitionCall> = Calls[Name]["request"]["query"];
export type PartitionAnswer<Name extends PartitionCall> = Exclude<Calls[Name]["answer"], Moved>;

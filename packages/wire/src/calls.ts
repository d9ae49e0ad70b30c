// What members ask of each other. A call travels on a link, so it arrives once and in order with
// messages, and needs no time-out: it is answered, or the callee leaves the roster.
import { z } from "zod";
import { takes, type Moved } from "./call.ts";
import { connectorCalls } from "./connectors.ts";
import { explainCalls } from "./explain-calls.ts";
import { partitionCalls, storeLimits } from "./journal/calls.ts";
import type { MemberId } from "./names.ts";
import { operatorCalls } from "./operator-calls.ts";
import {
  principal,
  storedRoute,
  type EdgeRoute,
  type Matches,
  type Patterns,
  type ScopedFilter,
} from "./routes.ts";
import { traceCalls } from "./trace-calls.ts";

export type { TraceWatch } from "./trace-calls.ts";

const text = z.string();
const number = z.number();

/** For the long lists of busy calls. `z.array` copies each item: 220 ns for a route, against 17. */
function listOf<Item>(what: string, isItem: (item: unknown) => boolean): z.ZodType<Item[]> {
  return z.custom<Item[]>(
    (list) => Array.isArray(list) && list.every(isItem),
    `expected a list of ${what}`,
  );
}
const isText = (value: unknown): boolean => typeof value === "string";
const isFilter = (value: unknown): value is unknown[] =>
  Array.isArray(value) && isText(value[0]) && isText(value[1]);
const isRoute = (value: unknown): boolean =>
  isFilter(value) && (value[2] === null || isText(value[2]));

const texts = listOf<string>("strings", isText);
const filters = listOf<ScopedFilter>("[tenant, filter]", isFilter);
const routeChanges = listOf<[EdgeRoute, isWanted: boolean]>(
  "[[tenant, filter, group], isWanted]",
  (change) => Array.isArray(change) && isRoute(change[0]) && typeof change[1] === "boolean",
);
const filter = z.tuple([text, text]);

/** Lists side by side, here and in `Matches`: JSON spends far more on an array than on its items. */
const topics = z
  .object({ tenants: texts, names: texts })
  .refine(
    ({ tenants, names }) => tenants.length === names.length,
    "expected a tenant for each name",
  );
export type Topics = z.infer<typeof topics>;

const groupName = z.object({ tenant: text, shareName: text, filter: text });
export type GroupName = z.infer<typeof groupName>;

const overflow = z.object({
  owner: z.union([z.object({ tenant: text, clientId: text }), groupName]),
  count: number,
});
export type Overflow = z.infer<typeof overflow>;

const groupMember = principal.extend({
  /** Unique on its edge. */
  id: number,
  /** Its place in the rotation, the same on whichever edge it connects. */
  session: text,
  qos: z.literal([0, 1, 2]),
  retainAsPublished: z.boolean(),
  subscriptionId: number,
  /** How many unacknowledged messages it may hold. */
  window: number,
  /** The largest packet that it takes, if it has set a limit. */
  packetBytesMax: number.optional(),
  /** Set for a persistent session. */
  inbox: number.optional(),
});
export type GroupMember = z.infer<typeof groupMember>;

const releaseCause = z.enum(["takeover", "inbox-full", "removal"]);
export type ReleaseCause = z.infer<typeof releaseCause>;

/** The answer of an edge that is stopping, and so takes no new work. The caller asks another. */
export const DRAINING = "draining";
export type Draining = typeof DRAINING;

/** A session with no connection, which a matcher has found due. */
const dueSession = z.object({
  session: text,
  /** From the session's record. */
  offlineSinceMs: number.optional(),
  /** How long the matcher has seen it offline, by a clock that never steps. */
  offlineForMs: number,
});
export type DueSession = z.infer<typeof dueSession>;

/** A call to the owner of some shards, under the epoch of the caller's roster. */
const inEpoch = z.object({ epoch: number });

/**
 * "reloading": NATS refused a record, and the owner has forgotten its feeds. "stalled": until
 * "caughtUp", it answers what it has not stored.
 */
const partitionNews = z.enum(["reloading", "stalled", "caughtUp"]);
export type PartitionNews = z.infer<typeof partitionNews>;

const matcherCalls = {
  lookUp: takes(inEpoch.extend({ topics, traces: texts })).gives<Matches | Moved>(),
  /** Asked of every matcher, since a filter in any shard may tell two topics apart. */
  lookUpPatterns: takes(inEpoch.extend({ topics })).gives<Patterns | Moved>(),
  hasFilterUnder: takes(inEpoch.extend({ tenant: text, prefix: text })).gives<boolean | Moved>(),
  changeRoutes: takes(inEpoch.extend({ changes: routeChanges })).gives<null | Moved>(),
  /** From a partition's owner. One whose term has passed is ignored. */
  changeStoredRoutes: takes(
    inEpoch.extend({ partition: number, term: number, routes: z.array(storedRoute) }),
  ).gives<null | Moved>(),
  /** Whether a group has a persistent member at QoS 1 or 2, and so a backlog to keep. */
  isGroupStored: takes(inEpoch.extend({ filter, group: text })).gives<boolean | Moved>(),
  limitStore: takes(storeLimits).gives<null>(),
  /** Whether publishes that need the store are being refused. */
  isStoreFull: takes(z.null()).gives<boolean>(),
  /** Does nothing. But its frame brings the caller's roster, by which the callee gives up partitions. */
  followRoster: takes(z.null()).gives<null>(),
};

const edgeCalls = {
  /** From a partition's owner, to every member that is not a matcher. */
  partitionNews: takes(
    z.object({ partition: number, term: number, news: partitionNews }),
  ).gives<null>(),
  /** A page of this edge's routes in some shards. */
  listRoutes: takes(z.object({ shards: z.array(number), isFirst: z.boolean() })).gives<{
    routes: EdgeRoute[];
    done: boolean;
  }>(),
  invalidate: takes(filters).gives<null>(),
  /** For each tenant and topic, whether a client here gets its QoS 1 and 2 with no inbox. */
  haveLiveReaders: takes(filters).gives<boolean[]>(),

  /** Closes a connection, and returns once it has let go of its session. */
  releaseSession: takes(z.object({ claim: number, cause: releaseCause })).gives<null>(),
  /** Whether a claim has a connection. If that is ending, it first waits for the session to be let go. */
  isSessionInUse: takes(number).gives<boolean>(),
  /** Does what is due for a session with no connection: its will, its expiry. */
  tendSession: takes(dueSession).gives<null | Draining>(),
  /** Ends a session whose inbox is full, if it still has that inbox. */
  endOverflowing: takes(z.object({ session: text, inbox: number })).gives<null | Draining>(),
  /** Counts and logs messages that full inboxes have dropped. */
  reportOverflows: takes(z.array(overflow)).gives<null>(),
  /** Whether this edge is stopping. */
  isDraining: takes(z.null()).gives<boolean>(),

  /** Whether this edge dispatches the group. Waits out a claim or a handover under way. */
  holdsGroup: takes(text).gives<boolean>(),
  /** Has the edge look up again who dispatches the group. */
  forgetDispatcher: takes(text).gives<null>(),
  /** The group's members on this edge. */
  listMembers: takes(text).gives<GroupMember[]>(),
  addMember: takes(z.object({ group: text, member: groupMember })).gives<boolean>(),
  removeMember: takes(z.object({ group: text, id: number })).gives<null>(),
  /** Sees that a group has a dispatcher, which removes the group if no member is left. */
  tendGroup: takes(groupName).gives<null | Draining>(),

  /** The connections here of each tenant that has a limit on them. */
  countSeats: takes(z.null()).gives<[tenant: string, connections: number][]>(),
};

const calls = {
  ...matcherCalls,
  ...partitionCalls,
  ...edgeCalls,
  ...connectorCalls,
  ...operatorCalls,
  ...explainCalls,
  ...traceCalls,
};

type Calls = typeof calls;
export type CallName = keyof Calls;
export type CallRequest<Name extends CallName> = Calls[Name]["request"];
export type Answer<Name extends CallName> = Calls[Name]["answer"];

/** Throws if a request is not as its call declares. Fields that a newer release has added pass. */
export function checkRequest(name: CallName, request: unknown): void {
  const issue = calls[name].schema.safeParse(request).error?.issues[0];
  if (issue) throw new TypeError(`${["request", ...issue.path].join(".")}: ${issue.message}`);
}

export type Handlers<Names extends CallName> = {
  [Name in Names]: (
    request: CallRequest<Name>,
    from: MemberId,
  ) => Answer<Name> | Promise<Answer<Name>>;
};

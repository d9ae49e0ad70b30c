// What members ask of each other. A call travels on a link, so it arrives once and in order with
// messages, and needs no time-out: it is answered, or the callee leaves the roster.
import { z } from "zod";
import type { Identity } from "@dunlin/access";
import type { QoS } from "@dunlin/protocol";
import type { FinishedSpan } from "@dunlin/telemetry";
import { takes } from "./call.ts";
import type { MemberId } from "./names.ts";
import { operatorCalls } from "./operator-calls.ts";

const text = z.string();
const number = z.number();

export type ScopedFilter = [tenant: string, filter: string];
/** An edge's interest in a filter: for its own subscribers, or for its members of a share group. */
export type EdgeRoute = [tenant: string, filter: string, group: string | null];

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

export const identitySchema = z.object({
  tenant: text,
  username: text.optional(),
  commonName: text.optional(),
  policies: z.array(text).readonly().optional(),
  expiresAtMs: number.optional(),
  isFromPasswordFile: z.boolean().optional(),
} satisfies Record<keyof Identity, z.ZodType>);

/** Who a subscriber is, so that any edge can apply the rules to it. */
const principal = z.object({ clientId: text, identity: identitySchema });
export type Principal = z.infer<typeof principal>;

/** A persistent session whose subscription matches. */
export type InboxTarget = [
  inbox: string,
  qos: QoS,
  noLocal: boolean,
  retainAsPublished: boolean,
  subscriptionId: number,
  principal: Principal,
];

/** A share group whose filter matches. `storedQos` is the highest among its persistent members. */
export type GroupTarget = [
  group: string,
  isOnline: boolean,
  storedQos: QoS,
  storedMembers: Principal[],
];

export interface Targets {
  edges?: MemberId[];
  inboxes?: InboxTarget[];
  groups?: GroupTarget[];
}

/** Each matching filter's targets are given once, however many of the topics it matches. */
export interface Matches {
  readonly filters: Targets[];
  /** How many filters each topic matches. */
  readonly counts: number[];
  /** Which those are, for one topic after another. */
  readonly indexes: number[];
}

const groupName = z.object({ tenant: text, shareName: text, filter: text });
export type GroupName = z.infer<typeof groupName>;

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
  /** Set for a persistent session. */
  inbox: text.optional(),
});
export type GroupMember = z.infer<typeof groupMember>;

const releaseCause = z.enum(["takeover", "inbox-full", "removal"]);
export type ReleaseCause = z.infer<typeof releaseCause>;

/** Someone on an edge wants to see the traces of some messages. */
const traceWatch = z.object({
  id: text,
  edge: text,
  tenant: text,
  filter: text.optional(),
  /** If set, only messages from this session, or that match its filters. */
  session: text.optional(),
  sessionFilters: texts,
});
export type TraceWatch = z.infer<typeof traceWatch>;

const span: z.ZodType<FinishedSpan> = z.object({
  traceId: text,
  spanId: text,
  parentSpanId: text.optional(),
  name: text,
  kind: z.enum(["server", "client", "producer", "consumer", "internal"]),
  startMs: number,
  endMs: number,
  attributes: z.record(text, z.union([text, number, z.boolean()])),
  error: text.optional(),
});

/** The answer to a call made under an epoch that has passed. The caller asks the new owner. */
export const MOVED = "moved";
export type Moved = typeof MOVED;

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

const matcherCalls = {
  lookUp: takes(inEpoch.extend({ topics, traces: texts })).gives<Matches | Moved>(),
  hasFilterUnder: takes(inEpoch.extend({ tenant: text, level: text })).gives<boolean | Moved>(),
  changeRoutes: takes(inEpoch.extend({ changes: routeChanges })).gives<null | Moved>(),
  /** Returns once the trie reflects every subscription stored before the call. */
  loadSubscriptions: takes(inEpoch).gives<null | Moved>(),
  /** Whether a group has a persistent member at QoS 1 or 2, and so a backlog to keep. */
  isGroupStored: takes(inEpoch.extend({ filter, group: text })).gives<boolean | Moved>(),
  /** Whether each filter matches a retained topic. The revision means what it does in `listRetained`. */
  hasRetained: takes(filters).gives<{ found: boolean[]; revision: number }>(),
  listRetained: takes(z.object({ filter, after: text.optional(), countMax: number })).gives<{
    topics: [topic: string, bytes: number][];
    done: boolean;
    /** Whatever is retained later than this revision reaches the caller as a live message. */
    revision: number;
  }>(),
};

const edgeCalls = {
  /** A page of this edge's routes in some shards. */
  listRoutes: takes(z.object({ shards: z.array(number), isFirst: z.boolean() })).gives<{
    routes: EdgeRoute[];
    done: boolean;
  }>(),
  invalidate: takes(filters).gives<null>(),

  /** Returns once this edge's writes to these inboxes, begun before the call, have ended. */
  drainInboxes: takes(texts).gives<null>(),
  /** Each inbox with its newest revision. */
  inboxesGrew: takes(z.array(z.tuple([text, number]))).gives<null>(),

  /** Closes a connection, and returns once it has let go of its session. */
  releaseSession: takes(z.object({ claim: number, cause: releaseCause })).gives<null>(),
  /** Whether a claim has a connection. If that is ending, it first waits for the session to be let go. */
  isSessionInUse: takes(number).gives<boolean>(),
  /** Does what is due for a session with no connection: its will, its expiry. */
  tendSession: takes(dueSession).gives<null | Draining>(),
  discardInbox: takes(text).gives<null | Draining>(),

  /** Whether this edge dispatches the group. Waits out a claim or a handover under way. */
  holdsGroup: takes(text).gives<boolean>(),
  /** Has the edge look up again who dispatches the group. */
  forgetDispatcher: takes(text).gives<null>(),
  /** The group's members on this edge. */
  listMembers: takes(text).gives<GroupMember[]>(),
  addMember: takes(z.object({ group: text, member: groupMember })).gives<boolean>(),
  removeMember: takes(z.object({ group: text, id: number })).gives<null>(),
  /** Disconnects the member with this id, which is holding up its group. */
  evictMember: takes(number).gives<null>(),
  /** Sees that a group has a dispatcher, which removes the group if no member is left. */
  tendGroup: takes(groupName).gives<null | Draining>(),

  /** The connections here of each tenant that has a limit on them. */
  countSeats: takes(z.null()).gives<[tenant: string, connections: number][]>(),

  /** Returns the filters of the watched session, if it is connected here. */
  watchTraces: takes(traceWatch).gives<string[] | null>(),
  /** This and the next name a watch by its id. */
  unwatchTraces: takes(text).gives<null>(),
  reportSpans: takes(z.array(z.tuple([text, span]))).gives<null>(),
};

const calls = { ...matcherCalls, ...edgeCalls, ...operatorCalls };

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

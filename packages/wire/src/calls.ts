// What members ask of each other. A call travels on a link, so it arrives once and in order with
// messages, and needs no time-out: it is answered, or the callee leaves the roster.
import type { Identity } from "@dunlin/access";
import type { QoS } from "@dunlin/protocol";
import type { FinishedSpan } from "@dunlin/telemetry";
import type { MemberId } from "./names.ts";
import type { OperatorCalls } from "./operator-calls.ts";

export type ScopedFilter = [tenant: string, filter: string];

/** Lists side by side, here and in `Matches`: JSON spends far more on an array than on its items. */
export interface Topics {
  readonly tenants: string[];
  readonly names: string[];
}

/** An edge's interest in a filter: for its own subscribers, or for its members of a share group. */
export type EdgeRoute = [tenant: string, filter: string, group: string | null];

/** Who a subscriber is, so that any edge can apply the rules to it. */
export interface Principal {
  readonly clientId: string;
  readonly identity: Identity;
}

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

export interface GroupName {
  readonly tenant: string;
  readonly shareName: string;
  readonly filter: string;
}

export interface GroupMember extends Principal {
  /** Unique on its edge. */
  readonly id: number;
  /** Its place in the rotation, the same on whichever edge it connects. */
  readonly session: string;
  readonly qos: QoS;
  readonly retainAsPublished: boolean;
  readonly subscriptionId: number;
  /** How many unacknowledged messages it may hold. */
  readonly window: number;
  /** Set for a persistent session. */
  readonly inbox: string | undefined;
}

export type ReleaseCause = "takeover" | "inbox-full" | "removal";

/** Someone on an edge wants to see the traces of some messages. */
export interface TraceWatch {
  readonly id: string;
  readonly edge: MemberId;
  readonly tenant: string;
  readonly filter: string | undefined;
  /** If set, only messages from this session, or that match its filters. */
  readonly session: string | undefined;
  readonly sessionFilters: string[];
}

/** The answer to a call made under an epoch that has passed. The caller asks the new owner. */
export const MOVED = "moved";
export type Moved = typeof MOVED;

/** The answer of an edge that is stopping, and so takes no new work. The caller asks another. */
export const DRAINING = "draining";
export type Draining = typeof DRAINING;

/** A session with no connection, which a matcher has found due. */
export interface DueSession {
  readonly session: string;
  /** From the session's record. */
  readonly offlineSinceMs: number | undefined;
  /** How long the matcher has seen it offline, by a clock that never steps. */
  readonly offlineForMs: number;
}

export interface MatcherCalls {
  lookUp(request: { epoch: number; topics: Topics; traces: string[] }): Matches | Moved;
  hasFilterUnder(request: { epoch: number; tenant: string; level: string }): boolean | Moved;
  changeRoutes(request: { epoch: number; changes: [EdgeRoute, isWanted: boolean][] }): null | Moved;
  /** Returns once the trie reflects every subscription stored before the call. */
  loadSubscriptions(request: { epoch: number }): null | Moved;
  /** Whether a group has a persistent member at QoS 1 or 2, and so a backlog to keep. */
  isGroupStored(request: { epoch: number; filter: ScopedFilter; group: string }): boolean | Moved;
  /** Whether each filter matches a retained topic, as of a revision that is as `listRetained` gives. */
  hasRetained(filters: ScopedFilter[]): { found: boolean[]; revision: number };
  listRetained(request: { filter: ScopedFilter; after: string | undefined; countMax: number }): {
    topics: [topic: string, bytes: number][];
    done: boolean;
    /** Whatever is retained later than this revision reaches the caller as a live message. */
    revision: number;
  };
}

export interface EdgeCalls {
  /** A page of this edge's routes in some shards. */
  listRoutes(request: { shards: number[]; isFirst: boolean }): {
    routes: EdgeRoute[];
    done: boolean;
  };
  invalidate(filters: ScopedFilter[]): null;

  /** Returns once this edge's writes to these inboxes, begun before the call, have ended. */
  drainInboxes(inboxes: string[]): null;
  inboxesGrew(inboxes: [inbox: string, revision: number][]): null;

  /** Closes a connection, and returns once it has let go of its session. */
  releaseSession(request: { claim: number; cause: ReleaseCause }): null;
  /** Whether a claim has a connection. If that is ending, it first waits for the session to be let go. */
  isSessionInUse(claim: number): boolean;
  /** Does what is due for a session with no connection: its will, its expiry. */
  tendSession(request: DueSession): null | Draining;
  discardInbox(inbox: string): null | Draining;

  /** Whether this edge dispatches the group. Waits out a claim or a handover under way. */
  holdsGroup(group: string): boolean;
  forgetDispatcher(group: string): null;
  listMembers(group: string): GroupMember[];
  addMember(request: { group: string; member: GroupMember }): boolean;
  removeMember(request: { group: string; id: number }): null;
  /** Disconnects a member that is holding up its group. */
  evictMember(id: number): null;
  /** Sees that a group has a dispatcher, which removes the group if no member is left. */
  tendGroup(name: GroupName): null | Draining;

  /** The connections here of each tenant that has a limit on them. */
  countSeats(request: null): [tenant: string, connections: number][];

  /** Returns the filters of the watched session, if it is connected here. */
  watchTraces(watch: TraceWatch): string[] | null;
  unwatchTraces(id: string): null;
  reportSpans(spans: [watch: string, span: FinishedSpan][]): null;
}

export type Calls = MatcherCalls & EdgeCalls & OperatorCalls;
export type CallName = keyof Calls;
export type CallRequest<Name extends CallName> = Parameters<Calls[Name]>[0];
export type Answer<Name extends CallName> = ReturnType<Calls[Name]>;

export type Handlers<Names extends CallName> = {
  [Name in Names]: (
    request: CallRequest<Name>,
    from: MemberId,
  ) => Answer<Name> | Promise<Answer<Name>>;
};

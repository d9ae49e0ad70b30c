// Where a topic goes, as matchers tell edges and each other.
import { z } from "zod";
import type { QoS } from "@dunlin/protocol";
import type { MemberId } from "./names.ts";
import { identitySchema, subscriptionSchema } from "./stored.ts";

const text = z.string();

export type ScopedFilter = [tenant: string, filter: string];
/** An edge's interest in a filter: for its own subscribers (null), its members of a group, or `TAP`. */
export type EdgeRoute = [tenant: string, filter: string, group: string | null];
/** An operator is watching, who is no subscriber. No group's key has this form. */
export const TAP = "(tap)";

/** Who a subscriber is, so that any edge can apply the rules to it. */
export const principal = z.object({ clientId: text, identity: identitySchema });
export type Principal = z.infer<typeof principal>;

/** A persistent session's subscription, or with no `subscriber`, the removal of one. */
export const storedRoute = z.object({
  tenant: text,
  filter: text,
  inbox: z.number(),
  /** As the client wrote it. */
  text,
  subscriber: z.object({ session: text, principal, subscription: subscriptionSchema }).optional(),
});
export type StoredRoute = z.infer<typeof storedRoute>;

/** A persistent session whose subscription matches. */
export type InboxTarget = [
  session: string,
  inbox: number,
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
  /** The edges on which an operator is watching. */
  taps?: MemberId[];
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

export interface Patterns extends Matches {
  /** For each topic, a filter. This matcher would give the same answer for any topic that it matches. */
  readonly patterns: string[];
}

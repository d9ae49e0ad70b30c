// The JSON records of the sessions, subscriptions and groups buckets. Whatever a release has
// written, every later release must read.
import { z } from "zod";
import { identitySchema } from "@dunlin/wire";

const count = z.number().nonnegative();
const qos = z.union([z.literal(0), z.literal(1), z.literal(2)]);

/** An edge, and a roster revision that lists it, so that a reader can tell dead from new. */
const holder = z.object({ edge: z.string(), rosterRevision: count });

/** The member's inbox to which a group is moving a QoS 2 message. */
const assignee = z.object({ inbox: z.string(), subscriptionId: count, retain: z.boolean() });

/** How far an inbox has been read. Messages are counted by index, from which packet ids follow. */
const progress = z.object({
  /** The next message is in the first batch at or after this revision. */
  revision: count,
  offset: count,
  index: count,
  /** Messages that were taken and are not finished: index, revision, offset, QoS, stage. */
  open: z.array(
    z.tuple([count, count, count, qos, z.union([z.enum(["sent", "released"]), assignee])]),
  ),
  /** A reader that died may have sent batches up to this revision without recording it. */
  unsureThrough: count,
  /** QoS 2 origins that could come again: series, floor, numbers. */
  seen: z.array(z.tuple([z.string(), count, z.array(count)])),
});

/** QoS 2 messages from the client that it has not released. */
const received = z.object({
  routed: z.array(count),
  /** Packet id, and the series and number of its origin. */
  unrouted: z.array(z.tuple([count, z.string(), count])),
  /** The same, and a digest of the message, for refusals that the client may not have heard. */
  refused: z.array(z.tuple([count, z.string(), count, z.string()])).optional(),
});

const replay = z.object({
  /** Replays are numbered, and those after this one are due. `after` is a number and its last topic. */
  doneThrough: count,
  after: z.tuple([count, z.string()]).optional(),
  /** Retained messages under way: packet id, key, QoS, subscription id, released. */
  open: z.array(z.tuple([count, z.string(), qos, count, z.boolean()])),
  /** Where their copies are: packet id, revision, offset. A full store makes none. */
  copies: z.array(z.tuple([count, count, count])).optional(),
});

const sessionState = z.object({
  inbox: z.string(),
  expirySeconds: count,
  progress,
  received,
  replay,
});

/** Why a session ended and how far its inbox had been read, so that what it loses can be counted. */
const ending = progress.pick({ revision: true, offset: true, open: true }).extend({
  tenant: z.string(),
  clientId: z.string(),
  reason: z.enum(["session_expired", "clean_start", "session_deleted", "inbox_full"]),
});

export const sessionSchema = z.object({
  tenant: z.string(),
  clientId: z.string(),
  /** Who connected last, so that any edge can apply the rules to its will and its inbox. */
  identity: identitySchema,
  /** A connection whose disconnect event is still due. Its version is the revision of its claim. */
  connection: z.object({ id: z.string(), version: count.optional() }).optional(),
  /** `claim` tells one connection of an edge from another. */
  owner: holder.extend({ claim: count }).optional(),
  offlineSinceMs: count.optional(),
  will: z.object({ message: z.base64(), delaySeconds: count }).optional(),
  /** Only a persistent session has state. */
  state: sessionState.optional(),
  /** An ended incarnation's inbox, named here until its removal has a key of its own. */
  discarded: z.string().optional(),
  ending: ending.optional(),
});

export const discardSchema = z.object({ ending: ending.optional() });

export const subscriptionSchema = z.object({
  tenant: z.string(),
  clientId: z.string(),
  identity: identitySchema,
  /** As the client wrote it. */
  text: z.string(),
  filter: z.string(),
  shareName: z.string().optional(),
  qos,
  noLocal: z.boolean(),
  retainAsPublished: z.boolean(),
  subscriptionId: count,
  /** The number of the last replay of its retained messages. */
  replayNumber: count.optional(),
  /** Kept until the filter's matcher has announced the removal. */
  isRemoved: z.literal(true).optional(),
});

export const groupSchema = z.object({
  tenant: z.string(),
  shareName: z.string(),
  filter: z.string(),
  dispatcher: holder.optional(),
  /** The session that was given a message last. */
  cursor: z.string(),
  /** The series of the origins that this group gives to QoS 2 messages. */
  series: z.string(),
  progress,
});

export type Assignee = z.infer<typeof assignee>;
export type DiscardRecord = z.infer<typeof discardSchema>;
export type Ending = z.infer<typeof ending>;
export type InboxProgress = z.infer<typeof progress>;
export type ReceivedState = z.infer<typeof received>;
export type ReplayState = z.infer<typeof replay>;
export type SessionState = z.infer<typeof sessionState>;
export type SessionRecord = z.infer<typeof sessionSchema>;
export type SubscriptionRecord = z.infer<typeof subscriptionSchema>;
export type GroupRecord = z.infer<typeof groupSchema>;

export const NO_PROGRESS: InboxProgress = {
  revision: 0,
  offset: 0,
  index: 0,
  open: [],
  unsureThrough: 0,
  seen: [],
};

export function newSessionState(inbox: string, expirySeconds: number): SessionState {
  return {
    inbox,
    expirySeconds,
    progress: NO_PROGRESS,
    received: { routed: [], unrouted: [] },
    replay: { doneThrough: 0, open: [] },
  };
}

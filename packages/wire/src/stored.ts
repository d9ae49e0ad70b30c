// What the journal keeps of sessions, subscriptions and groups. Edges send these records to a
// partition's owner, which stores them as JSON. Whatever a release has written, every later one reads.
import { z } from "zod";
import type { Identity } from "@dunlin/access";

const text = z.string();
const count = z.number().nonnegative();
const qos = z.literal([0, 1, 2]);

const thing = z.object({
  name: text,
  type: text.optional(),
  attributes: z.record(text, text).optional(),
});

const connectionFacts = z.object({
  address: text.optional(),
  domain: text.optional(),
  isSecure: z.boolean().optional(),
  isPersistent: z.boolean().optional(),
  willTopic: text.optional(),
});

export const identitySchema = z.object({
  tenant: text,
  username: text.optional(),
  commonName: text.optional(),
  policies: z.array(text).readonly().optional(),
  expiresAtMs: z.number().optional(),
  isFromPasswordFile: z.boolean().optional(),
  thing: thing.optional(),
  certificate: z.record(text, z.array(text).readonly()).optional(),
  connection: connectionFacts.optional(),
} satisfies Record<keyof Identity, z.ZodType>);

/** An edge, and a roster revision that lists it, so that a reader can tell dead from new. */
const holder = z.object({ edge: text, rosterRevision: count });

/** The persistent member to whose inbox a group is moving a QoS 2 message. */
export const assigneeSchema = z.object({
  session: text,
  inbox: count,
  subscriptionId: count,
  retain: z.boolean(),
});

/** QoS 2 messages from the client that it has not released. */
const received = z.object({
  routed: z.array(count),
  /** Packet id, and the series and number of its origin. */
  unrouted: z.array(z.tuple([count, text, count])),
  /** The same, and a digest of the message, for refusals that the client may not have heard. */
  refused: z.array(z.tuple([count, text, count, text])).optional(),
});

const replay = z.object({
  /** Replays are numbered, and those after this one are due. `after` is a number and its last topic. */
  doneThrough: count,
  after: z.tuple([count, text]).optional(),
  /** Retained messages under way: packet id, key, QoS, subscription id, released. */
  open: z.array(z.tuple([count, text, qos, count, z.boolean()])),
});

/** Asks for an empty inbox. Its number is then the revision of that write, and is never used again. */
export const NEW_INBOX = 0;

/** How a connection ended. It is a tuple since every wake of a sensor writes it twice. */
const disconnect = z.tuple([text, text, z.number()]);
export type Disconnect = [reason: string, cause: string, atMs: number];

const refusedFilter = z.object({ filter: text, rule: text, atMs: z.number() });

const sessionState = z.object({
  inbox: count,
  expirySeconds: count,
  /** The inbox's messages below this index have been sent. */
  sentBefore: count,
  /** An edge that died may have sent those below this one. */
  unsureBefore: count,
  received,
  replay,
  /** These two are only for operators. */
  lastDisconnect: disconnect.optional(),
  refusedFilters: z.array(refusedFilter).optional(),
});

export const sessionSchema = z.object({
  tenant: text,
  clientId: text,
  /** Who connected last, so that any edge can apply the rules to its will and its inbox. */
  identity: identitySchema,
  /** A connection whose disconnect event is still due. Its version is the revision of its claim. */
  connection: z.object({ id: text, version: count.optional() }).optional(),
  /** `claim` tells one connection of an edge from another. */
  owner: holder.extend({ claim: count }).optional(),
  offlineSinceMs: z.number().optional(),
  will: z.object({ message: text, delaySeconds: count }).optional(),
  /** Only a persistent session has state. Its subscriptions and messages go when its inbox does. */
  state: sessionState.optional(),
});

export const subscriptionSchema = z.object({
  /** As the client wrote it. */
  text,
  filter: text,
  shareName: text.optional(),
  qos,
  noLocal: z.boolean(),
  retainAsPublished: z.boolean(),
  subscriptionId: count,
  /** The number of the last replay of its retained messages. */
  replayNumber: count.optional(),
});

/** What the cluster knows of a connector. It holds no secret. */
export const connectorSchema = z.object({
  type: text,
  address: text,
  /** A tenant's name, or `ALL_TENANTS`. */
  tenant: text,
  out: z.array(text).readonly(),
  in: z.array(text).readonly(),
  /** Filters of `out` whose retained messages a bridge has yet to be given. */
  unreplayed: z.array(text).optional(),
  /** Since when no connectors file has listed it. */
  removedAtMs: z.number().optional(),
});

export const groupSchema = z.object({
  tenant: text,
  shareName: text,
  filter: text,
  dispatcher: holder.optional(),
  /** The session that was given a message last. */
  cursor: text,
  /** The series of the origins that this group gives to QoS 2 messages. */
  series: text,
  inbox: count,
  /** Set if this is no share group, but a connector: see `connectorGroup`. */
  connector: connectorSchema.optional(),
});

export type Assignee = z.infer<typeof assigneeSchema>;
export type ReceivedState = z.infer<typeof received>;
export type RefusedFilter = z.infer<typeof refusedFilter>;
export type ReplayState = z.infer<typeof replay>;
export type SessionState = z.infer<typeof sessionState>;
export type SessionRecord = z.infer<typeof sessionSchema>;
export type SubscriptionRecord = z.infer<typeof subscriptionSchema>;
export type ConnectorRecord = z.infer<typeof connectorSchema>;
export type GroupRecord = z.infer<typeof groupSchema>;

export interface Versioned<Value> {
  /** It rises with each change in a partition, and is never used again. */
  readonly revision: number;
  readonly value: Value;
}

export function newSessionState(expirySeconds: number): SessionState {
  return {
    inbox: NEW_INBOX,
    expirySeconds,
    sentBefore: 0,
    unsureBefore: 0,
    received: { routed: [], unrouted: [] },
    replay: { doneThrough: 0, open: [] },
  };
}

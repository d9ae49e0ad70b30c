// The JSON records of format 1, less the fields that format 2 has no use for. They share no schema
// with format 2, which is free to change.
import { z } from "zod";
import { decodeMessage } from "@dunlin/protocol";
import { decoding, FormatError } from "@dunlin/wire";

const text = z.string();
const count = z.number().nonnegative();
const qos = z.literal([0, 1, 2]);

/** The member's inbox to which a group is moving a QoS 2 message. */
const assignee = z.object({ inbox: text, subscriptionId: count, retain: z.boolean() });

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
  seen: z.array(z.tuple([text, count, z.array(count)])),
});

const sessionState = z.object({
  inbox: text,
  expirySeconds: count,
  progress,
  received: z.object({
    routed: z.array(count),
    unrouted: z.array(z.tuple([count, text, count])),
    refused: z.array(z.tuple([count, text, count, text])).optional(),
  }),
  replay: z.object({
    doneThrough: count,
    after: z.tuple([count, text]).optional(),
    open: z.array(z.tuple([count, text, qos, count, z.boolean()])),
    /** Where the copies of those that are open lie: packet id, revision, offset. */
    copies: z.array(z.tuple([count, count, count])).optional(),
  }),
});

const encodedMessage = z.base64().refine((base64) => decodeMessage(Buffer.from(base64, "base64")));

export const oldSession = z.object({
  tenant: text,
  clientId: text,
  identity: z.object({
    tenant: text,
    username: text.optional(),
    commonName: text.optional(),
    policies: z.array(text).optional(),
    expiresAtMs: z.number().optional(),
    isFromPasswordFile: z.boolean().optional(),
  }),
  connection: z.object({ id: text, version: count.optional() }).optional(),
  owner: z.object({ edge: text, rosterRevision: count, claim: count }).optional(),
  offlineSinceMs: count.optional(),
  will: z.object({ message: encodedMessage, delaySeconds: count }).optional(),
  state: sessionState.optional(),
});

export const oldSubscription = z.object({
  text,
  filter: text,
  shareName: text.optional(),
  qos,
  noLocal: z.boolean(),
  retainAsPublished: z.boolean(),
  subscriptionId: count,
  replayNumber: count.optional(),
  isRemoved: z.literal(true).optional(),
});

export const oldGroup = z.object({
  tenant: text,
  shareName: text,
  filter: text,
  cursor: text,
  series: text,
  progress,
});

export const oldRoster = z.object({ edges: z.array(text), matchers: z.array(text) });

export type OldAssignee = z.infer<typeof assignee>;
export type OldProgress = z.infer<typeof progress>;
export type OldSession = z.infer<typeof oldSession>;
export type OldGroup = z.infer<typeof oldGroup>;

export const NO_PROGRESS: OldProgress = {
  revision: 0,
  offset: 0,
  index: 0,
  open: [],
  unsureThrough: 0,
  seen: [],
};

export function isFormat1(value: Buffer): boolean {
  return value.toString("latin1", 0, 7) === '{"v":1,';
}

export function decodeRecord<T>(schema: z.ZodType<T>, value: Buffer, what: string): T {
  return decoding(what, () => {
    const json = JSON.parse(value.toString()) as { v?: unknown };
    if (json.v !== 1) throw new FormatError(`${what} is not of format 1`);
    return schema.parse(json);
  });
}

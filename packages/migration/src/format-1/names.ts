// The streams and keys of format 1 that format 2 does not have.
import { bucket, type StreamName } from "@dunlin/wire";

export const oldStreams = {
  sessions: bucket("sessions"),
  subscriptions: bucket("subscriptions"),
  inboxes: { name: "dunlin_inboxes", prefix: "dunlin.v1.inbox.", kind: "log" },
} as const satisfies Record<string, StreamName>;

export const OLD_STREAMS: readonly StreamName[] = Object.values(oldStreams);

const COPIES_SUFFIX = ".replay";

/** A session's inbox is named by its key, a dot, and an id for that incarnation of it. */
export const oldKeys = {
  sessionOfInbox: (inbox: string) => inbox.slice(0, inbox.indexOf(".")),
  groupInbox: (group: string) => `group.${group}`,
  inboxOfSubscription: (key: string) => key.slice(0, key.lastIndexOf(".")),
  /** Undefined unless the key is that of the copies of a session's replayed retained messages. */
  inboxOfCopies: (key: string) =>
    key.endsWith(COPIES_SUFFIX) ? key.slice(0, -COPIES_SUFFIX.length) : undefined,
  /** In the sessions bucket, a reminder to remove what an ended session had. */
  isDiscard: (key: string) => key.startsWith("discard."),
} as const;

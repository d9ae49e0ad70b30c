import { z } from "zod";
import { backlog } from "./backlog.ts";
import { count } from "./fields.ts";

export const holder = z.object({
  kind: z
    .enum(["offline", "connected", "group", "connector"])
    .describe("The first two are sessions."),
  tenant: z.string().describe("Empty for a connector."),
  name: z.string().describe("A client id, `$share/<group>/<filter>`, or a connector's name."),
  isSetAside: z.literal(true).optional().describe("It is what a connector has set aside."),
  backlog,
});
export type Holder = z.infer<typeof holder>;

export const store = z.object({
  bytes: count.describe("In the journals and the retained bucket, with what is not cleaned yet."),
  bytesMax: count.optional().describe("Absent while no limit is known."),
  fullness: z.number().describe("From 0. At 1, publishes that need the store are refused."),
  inboxBytes: count.describe("Of waiting messages."),
  retainedBytes: count,
  recordBytes: count.describe("Of sessions, subscriptions, groups and the names of topics."),
  largestInboxes: z.array(holder).describe("At most 10."),
  largestTenants: z
    .array(z.object({ name: z.string(), bytes: count, bytesMax: count.optional() }))
    .describe("At most 10, by their waiting and retained messages."),
});
export type Store = z.infer<typeof store>;

/** The worst first. A partition to which several apply has the first of them. */
export const PARTITION_STATES = [
  "ownerless",
  "silent",
  "damaged",
  "stalled",
  "full",
  "loading",
  "serving",
] as const;

export const partition = z.object({
  number: count,
  owner: z.string().optional().describe("The matcher that the roster names."),
  ownerName: z.string().optional(),
  heir: z.string().optional().describe("A matcher that is loading it, to take it over."),
  heirName: z.string().optional(),
  state: z
    .enum(PARTITION_STATES)
    .describe(
      "A silent one's owner does not answer. A full one refuses messages, and a stalled one can store nothing at all.",
    ),
  cause: z.string().optional().describe("Why it is damaged, stalled or full."),
  holds: z
    .object({
      sessions: count,
      inboxBytes: count,
      retainedTopics: count,
      journalBytes: count.describe("With what is not cleaned yet."),
    })
    .optional()
    .describe("Absent unless its owner has loaded it, and answers."),
});
export type Partition = z.infer<typeof partition>;

/** What one matcher knows of a partition. */
export type PartitionReport = Pick<Partition, "number" | "state" | "cause" | "holds">;

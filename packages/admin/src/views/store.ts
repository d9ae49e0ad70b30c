import { z } from "zod";
import { backlog } from "./backlog.ts";
import { count } from "./fields.ts";

export const holder = z.object({
  kind: z
    .enum(["offline", "connected", "group", "connector"])
    .describe("The first two are sessions."),
  tenant: z.string().describe("Empty for a connector."),
  name: z.string().describe("A client id, `$share/<group>/<filter>`, or a connector's name."),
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

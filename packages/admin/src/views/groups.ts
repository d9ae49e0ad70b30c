import { z } from "zod";
import { backlog } from "./backlog.ts";
import { count, qos } from "./fields.ts";

const groupMember = z.object({
  clientId: z.string(),
  edge: z.string(),
  qos,
  isPersistent: z.boolean(),
  inflightCount: count,
});

export const dispatch = z.object({
  dispatcher: z.string().optional().describe("The edge that deals its messages, if any does."),
  members: z.array(groupMember).describe("At most 100 of those that are connected."),
  memberCount: count,
  queuedBytes: count.describe("QoS 0 messages that wait in the dispatcher's memory."),
});
export type Dispatch = z.infer<typeof dispatch>;

export const group = dispatch.extend({ shareName: z.string(), filter: z.string(), backlog });
export type Group = z.infer<typeof group>;

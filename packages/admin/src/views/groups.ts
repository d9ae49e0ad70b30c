import { z } from "zod";
import { backlog } from "./backlog.ts";
import { count, drops, memberName, qos, timeMs } from "./fields.ts";

const groupMember = z.object({
  clientId: z.string(),
  edge: z.string(),
  edgeName: memberName,
  qos,
  isPersistent: z.boolean(),
  inflightCount: count,
});

export const dispatch = z.object({
  dispatcher: z.string().optional().describe("The edge that deals its messages, if any does."),
  dispatcherName: memberName.optional(),
  members: z.array(groupMember).describe("At most 100 of those that are connected."),
  memberCount: count,
  queuedBytes: count.describe("QoS 0 messages that wait in the dispatcher's memory."),
});
export type Dispatch = z.infer<typeof dispatch>;

export const absence = z.object({
  offlineMembers: z
    .array(z.object({ clientId: z.string(), qos, offlineSinceMs: timeMs.optional() }))
    .describe("At most 100 of the persistent members that are not connected."),
  offlineMemberCount: count,
});
export type Absence = z.infer<typeof absence>;

export const group = z.object({
  shareName: z.string(),
  filter: z.string(),
  ...dispatch.shape,
  ...absence.shape,
  backlog,
  drops: drops.describe("Messages that no member got, for as long as the group has existed."),
});
export type Group = z.infer<typeof group>;

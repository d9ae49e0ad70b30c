import { z } from "zod";
import { count, memberName, timeMs } from "./fields.ts";
import { message } from "./messages.ts";

export const connectorBacklog = z.object({
  messages: count,
  bytes: count,
  oldestAtMs: timeMs.optional().describe("When the first of them was published."),
});
export type ConnectorBacklog = z.infer<typeof connectorBacklog>;

export const connectorRun = z.object({
  state: z.enum(["connecting", "connected", "waiting", "down"]),
  lastError: z.object({ message: z.string(), atMs: timeMs }).optional(),
  counts: z
    .object({
      sent: count,
      setAside: count,
      expired: count,
      received: count,
      discarded: count.describe("Came from the far side, and could never be published."),
    })
    .describe("Since its process first ran it."),
});
export type ConnectorRun = z.infer<typeof connectorRun>;

export const connector = connectorRun.partial().extend({
  name: z.string(),
  type: z.string(),
  address: z.string(),
  tenant: z.string().describe("`*` if it serves them all."),
  out: z.array(z.string()).readonly(),
  in: z.array(z.string()).readonly(),
  state: z
    .enum([...connectorRun.shape.state.options, "stopped", "removed"])
    .describe("No process runs one that is stopped. No file lists one that is removed."),
  process: z.string().optional().describe("The member that runs it."),
  processName: memberName.optional(),
  backlog: connectorBacklog,
  setAside: connectorBacklog,
  deletedAtMs: timeMs.optional().describe("When a removed one will go, with its messages."),
});
export type Connector = z.infer<typeof connector>;

export const setAsideMessage = message.extend({
  id: z.string(),
  tenant: z.string(),
  clientId: z.string(),
  user: z.string().optional(),
  publishedAtMs: timeMs,
  refusedAtMs: timeMs,
  reason: z.string(),
});
export type SetAsideMessage = z.infer<typeof setAsideMessage>;

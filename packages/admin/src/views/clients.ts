import { z } from "zod";
import { backlog } from "./backlog.ts";
import { count, qos, timeMs } from "./fields.ts";
import { message } from "./messages.ts";

export const connection = z.object({
  clientId: z.string(),
  edge: z.string(),
  username: z.string().optional(),
  address: z.string().optional(),
  protocol: z.enum(["3.1", "3.1.1", "5"]),
  connectedAtMs: timeMs,
  keepAliveSeconds: count,
  isPersistent: z.boolean(),
  subscriptionCount: count,
  inflightCount: count,
  queuedBytes: count,
});
export type Connection = z.infer<typeof connection>;

export const offlineSession = z.object({
  clientId: z.string(),
  offlineSinceMs: timeMs,
  expiresAtMs: timeMs.optional().describe("Absent if it never expires."),
  inbox: backlog,
});
export type OfflineSession = z.infer<typeof offlineSession>;

export const subscription = z.object({
  filter: z.string().describe("With any `$share/<group>/` before it."),
  qos,
  noLocal: z.boolean(),
  retainAsPublished: z.boolean(),
  subscriptionId: count.describe("0 if there is none."),
});
export type Subscription = z.infer<typeof subscription>;

export const history = z.object({
  drops: z.array(z.object({ reason: z.string(), count, lastAtMs: timeMs })),
  lastDisconnect: z.object({ reason: z.string(), cause: z.string(), atMs: timeMs }).optional(),
});
export type History = z.infer<typeof history>;

export const client = history.extend({
  clientId: z.string(),
  state: z
    .enum(["connected", "offline", "gone"])
    .describe("An offline client has a session. Of one that is gone, only its history is left."),
  connection: connection.optional(),
  session: offlineSession.optional(),
  subscriptions: z.array(subscription).describe("At most 1,000."),
  subscriptionCount: count,
  inbox: backlog.optional(),
  will: message.extend({ delaySeconds: count }).optional(),
});
export type Client = z.infer<typeof client>;

import { z } from "zod";
import { backlog } from "./backlog.ts";
import { count, drops, memberName, qos, timeMs } from "./fields.ts";
import { message } from "./messages.ts";

const traffic = z.object({
  messagesReceived: count.describe("Published by the client."),
  bytesReceived: count,
  messagesSent: count.describe("To the client."),
  bytesSent: count,
});

export const clientCounters = traffic
  .extend({ drops: count, reconnects: count })
  .describe("Over all its connections that the running edges remember.");
export type ClientCounters = z.infer<typeof clientCounters>;

export const topClient = z.object({
  clientId: z.string().describe("Cut after 256 characters."),
  isConnected: z.boolean(),
  counters: clientCounters,
});
export type TopClient = z.infer<typeof topClient>;

export const refusedConnect = z.object({
  atMs: timeMs.describe("Of the last attempt."),
  count: count.describe("Attempts that were alike."),
  tenant: z.string().optional().describe("Absent unless the client named a known user or device."),
  clientId: z.string().describe("Cut after 256 characters."),
  username: z.string().optional().describe("Only a known one, since any other may be a secret."),
  address: z.string().optional(),
  edge: z.string(),
  edgeName: memberName,
  reason: z.string().describe("The name of MQTT 5's reason code."),
  cause: z.string(),
});
export type RefusedConnect = z.infer<typeof refusedConnect>;

export const connection = z.object({
  clientId: z.string(),
  edge: z.string(),
  edgeName: memberName,
  username: z.string().optional(),
  address: z.string().optional(),
  protocol: z.enum(["3.1", "3.1.1", "5"]),
  connectedAtMs: timeMs,
  keepAliveSeconds: count,
  isPersistent: z.boolean(),
  subscriptionCount: count,
  inflightCount: count,
  queuedBytes: count,
  counters: traffic.describe("Of this connection."),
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
  drops,
  lastDisconnect: z.object({ reason: z.string(), cause: z.string(), atMs: timeMs }).optional(),
  refusedFilters: z
    .array(z.object({ filter: z.string(), rule: z.string(), atMs: timeMs }))
    .optional()
    .describe(
      "The last few that its session has been refused, by a rule or a limit, oldest first.",
    ),
});
export type History = z.infer<typeof history>;

export const client = history.extend({
  clientId: z.string(),
  state: z
    .enum(["connected", "offline", "gone"])
    .describe("An offline client has a session. Of one that is gone, only its history is left."),
  counters: clientCounters,
  connection: connection.optional(),
  session: offlineSession.optional(),
  subscriptions: z.array(subscription).describe("At most 1,000."),
  subscriptionCount: count,
  inbox: backlog.optional(),
  will: message.extend({ delaySeconds: count }).optional(),
});
export type Client = z.infer<typeof client>;

// What an operator is shown of a cluster. Members answer each other in these shapes, and the admin
// API's OpenAPI document is generated from them.
import { z } from "zod";
import { operator } from "./operators.ts";

const count = z.int().nonnegative();
const timeMs = z.number().describe("Milliseconds since the epoch.");
const qos = z.literal([0, 1, 2]);

export interface Page<Item> {
  items: Item[];
  next?: string | undefined;
}

export function pageOf<Item extends z.ZodType>(item: Item): z.ZodType<Page<z.infer<Item>>> {
  const next = z.string().optional().describe("The next page's `after`. Absent on the last page.");
  return z.object({ items: z.array(item), next });
}

export const figures = z
  .object({
    connections: count,
    subscriptions: count.describe("Of connected clients."),
    connectionsPeak: count,
    packetsReceived: count,
    packetsSent: count,
    bytesReceived: count,
    bytesSent: count,
    messagesReceived: count,
    messagesSent: count,
    messagesDropped: count,
    messagesWithNoSubscriber: count,
  })
  .describe("The first two are current. The rest are since the edge joined.");
export type Figures = z.infer<typeof figures>;

const memberStatus = z.object({
  id: z.string(),
  release: z.string().describe("The version of Dunlin that it runs."),
  host: z.string(),
  joinedAtMs: timeMs,
  memoryBytes: count,
});

const failedReload = z.object({ setting: z.string(), cause: z.string(), sinceMs: timeMs });

export const edgeStatus = memberStatus.extend({
  figures,
  drops: z.array(z.object({ reason: z.string(), count })),
  failedReloads: z
    .array(failedReload)
    .optional()
    .describe("Settings whose last good version stays in use. Absent from an edge of release 0.1."),
});
export type EdgeStatus = z.infer<typeof edgeStatus>;

export const matcherStatus = memberStatus.extend({
  shards: count,
  partitions: count.describe("Of the journal, that it serves."),
  filters: count,
  retainedTopics: count,
});
export type MatcherStatus = z.infer<typeof matcherStatus>;

export const connectorStatus = memberStatus.extend({
  connectors: z.array(z.string()).describe("Those that it runs."),
  failedReloads: z.array(failedReload),
});
export type ConnectorStatus = z.infer<typeof connectorStatus>;

export const backlog = z.object({
  messages: count.describe("Stored and not yet acknowledged."),
  bytes: count,
  missed: count.describe("Dropped for lack of room. For a session, since it last connected."),
  isExact: z.boolean().describe("Always true: a backlog is counted in full."),
});
export type Backlog = z.infer<typeof backlog>;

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

export const status = z.object({
  version: z.string(),
  atMs: timeMs,
  operator: operator.optional().describe("Who has asked. Absent from an edge of release 0.1."),
  edges: z
    .array(edgeStatus.partial({ memoryBytes: true }))
    .describe("A tenant's operator gets that tenant's figures, and no memory, drops or reloads."),
  matchers: z.array(matcherStatus).describe("Empty for a tenant's operator."),
  connectorProcesses: z.array(connectorStatus).optional().describe("Absent if there are none."),
  store: store
    .optional()
    .describe("Absent for a tenant's operator, and while a partition has no owner that answers."),
  silent: z
    .array(z.object({ id: z.string(), role: z.enum(["edge", "matcher", "connector"]) }))
    .describe("Members that did not answer in time, and are missing from the lists."),
});
export type Status = z.infer<typeof status>;

export const tenant = z.object({ name: z.string(), connections: count });
export type Tenant = z.infer<typeof tenant>;

export const messageProperties = z.strictObject({
  payloadFormatIndicator: z.boolean().optional(),
  messageExpiryInterval: z.uint32().optional().describe("In seconds."),
  contentType: z.string().optional(),
  responseTopic: z.string().optional(),
  correlationData: z.base64().optional(),
  userProperties: z.array(z.tuple([z.string(), z.string()])).optional(),
});
export type MessageProperties = z.infer<typeof messageProperties>;

export const message = z.object({
  topic: z.string(),
  payload: z.string(),
  encoding: z.enum(["utf8", "base64"]),
  payloadBytes: count,
  isTruncated: z.boolean().describe("Whether `payload` is only the start of the payload."),
  isHidden: z
    .literal(true)
    .optional()
    .describe("The operator may not see payloads, so `payload` and `properties` are empty."),
  qos,
  retain: z.boolean(),
  properties: messageProperties,
  expiresAtMs: timeMs.optional(),
});
export type Message = z.infer<typeof message>;

export const newMessage = z
  .strictObject({
    topic: z.string(),
    payload: z.string(),
    encoding: z.enum(["utf8", "base64"]).default("utf8"),
    qos: qos.default(0),
    retain: z.boolean().default(false),
    properties: messageProperties.default({}),
  })
  .refine(({ payload, encoding }) => encoding === "utf8" || z.base64().safeParse(payload).success, {
    path: ["payload"],
    error: "it is not base64",
  });
export type NewMessage = z.infer<typeof newMessage>;

export const topicNode = z.object({
  level: z.string(),
  topic: z.string(),
  isRetained: z.boolean(),
  hasChildren: z.boolean(),
});
export type TopicNode = z.infer<typeof topicNode>;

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

export const recipient = z.object({
  clientId: z.string(),
  outcome: z.enum(["delivered", "queued", "group_member", "offline", "denied", "no_local"]),
  filter: z.string().optional(),
  qos: qos.optional().describe("At which the message would be delivered."),
  edge: z.string().optional(),
  shareName: z.string().optional(),
  rule: z.string().optional().describe("The access rule that denies it."),
});
export type Recipient = z.infer<typeof recipient>;

export const nearMiss = z.object({
  filter: z.string(),
  level: count.describe("The first level that differs, counted from 1."),
  filterLevel: z.string().optional().describe("Absent if the filter ends before this level."),
  topicLevel: z.string().optional().describe("Absent if the topic ends before this level."),
});
export type NearMiss = z.infer<typeof nearMiss>;

export const verdict = recipient.extend({
  outcome: z.enum([
    ...recipient.shape.outcome.options,
    "not_subscribed",
    "other_tenant",
    "unknown",
  ]),
  summary: z.string().describe("The reason, as a sentence."),
  nearest: nearMiss.optional(),
  tenants: z.array(z.string()).optional().describe("Other tenants that have this client id."),
  ...history.shape,
});
export type Verdict = z.infer<typeof verdict>;

export const explanation = z.object({
  topic: z.string(),
  recipients: z.array(recipient).describe("Clients with a matching subscription, up to `limit`."),
  recipientCount: count,
  groups: z.array(
    z.object({
      shareName: z.string(),
      filter: z.string(),
      dispatcher: z.string().optional(),
      outcome: z.enum(["delivered", "queued", "offline"]),
    }),
  ),
  connectors: z
    .array(z.object({ name: z.string(), type: z.string(), filter: z.string() }))
    .describe("Those that would send it out."),
  client: verdict.optional(),
});
export type Explanation = z.infer<typeof explanation>;

export const span = z.object({
  traceId: z.string().describe("32 hexadecimal digits."),
  spanId: z.string().describe("16 hexadecimal digits."),
  parentSpanId: z.string().optional(),
  name: z.string(),
  kind: z.enum(["server", "client", "producer", "consumer", "internal"]),
  startMs: timeMs,
  endMs: timeMs,
  attributes: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])),
  error: z.string().optional().describe("Why the message was dropped or refused."),
});
export type Span = z.infer<typeof span>;

export const move = z.object({
  edge: z.string(),
  connections: count,
  excess: count.describe("Connections above an even share."),
  disconnected: count,
});
export type Move = z.infer<typeof move>;

import { z } from "zod";
import { operator } from "../operators.ts";
import { count, memberName, timeMs } from "./fields.ts";
import { partition, PARTITION_STATES, store } from "./store.ts";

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

const dropCounts = z.array(z.object({ reason: z.string(), count }));

export const edgeStatus = memberStatus.extend({
  figures,
  drops: dropCounts,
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

const named = { name: memberName };

export const status = z.object({
  version: z.string(),
  atMs: timeMs,
  operator: operator.optional().describe("Who has asked. Absent from an edge of release 0.1."),
  answeredBy: z.string().describe("The id of the edge that answers."),
  totals: z
    .object({ figures, drops: dropCounts })
    .describe("Of all edges. The counters include those that are silent or have left."),
  edges: z
    .array(edgeStatus.partial({ memoryBytes: true }).extend(named))
    .describe("A tenant's operator gets that tenant's figures, and no memory, drops or reloads."),
  matchers: z.array(matcherStatus.extend(named)).describe("Empty for a tenant's operator."),
  connectorProcesses: z
    .array(connectorStatus.extend(named))
    .optional()
    .describe("Absent if there are none."),
  store: store
    .optional()
    .describe("Absent for a tenant's operator, and while a partition has no owner that answers."),
  partitions: z.array(partition).optional().describe("Absent for a tenant's operator."),
  storeState: z
    .enum(PARTITION_STATES)
    .optional()
    .describe("For a tenant's operator, in their place: the worst state that a partition is in."),
  hasDeviceRegistry: z.boolean().describe("Whether the edge that answers has `device-registry`."),
  silent: z
    .array(z.object({ id: z.string(), ...named, role: z.enum(["edge", "matcher", "connector"]) }))
    .describe("Members that did not answer in time, and are missing from the lists."),
});
export type Status = z.infer<typeof status>;

export const tenant = z.object({ name: z.string(), connections: count });
export type Tenant = z.infer<typeof tenant>;

export const move = z.object({
  edge: z.string(),
  edgeName: memberName,
  connections: count,
  excess: count.describe("Connections above an even share."),
  disconnected: count,
});
export type Move = z.infer<typeof move>;

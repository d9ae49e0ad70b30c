// The admin API. The server's validation, the OpenAPI document and the commands' types all come
// from this table. Topics and client ids travel in the query, since a path cannot carry "..".
import { z } from "zod";
import { DEFAULT_TENANT, TENANT_NAME } from "@dunlin/access";
import { filterProblem, parseSubscriptionFilter, topicProblem } from "@dunlin/topic";
import type { Endpoint } from "./endpoint.ts";
import { AUDIT_KINDS, auditRecord } from "./operators.ts";
import { registryEndpoints } from "./registry-endpoints.ts";
import * as views from "./views.ts";

export const API_PATH = "/api/v1";
export const JSON_TYPE = "application/json";
export const STREAM_TYPE = "application/x-ndjson";
export const MESSAGES_AT_ONCE_MAX = 1000;

function textWithout(problemOf: (text: string) => string | undefined): z.ZodString {
  return z.string().superRefine((text, context) => {
    const problem = problemOf(text);
    if (problem !== undefined) context.addIssue(problem);
  });
}

const between = (min: number, max: number): z.ZodNumber =>
  z.coerce.number().int().min(min).max(max) as z.ZodNumber;

const tenant = z.string().regex(TENANT_NAME, "it is not a tenant's name").default(DEFAULT_TENANT);
const clientId = z.string().min(1);
const topic = textWithout((text) => topicProblem(text, Infinity));
const filter = textWithout((text) =>
  parseSubscriptionFilter(text).shareName === undefined
    ? filterProblem(text, Infinity)
    : "give the filter without $share and its group",
);
const limit = between(1, 1000).default(100);
const paging = { after: z.string().optional().describe("The `next` of the page before."), limit };
const search = z.string().default("").describe("Text that the client id contains, in any case.");
const payloadBytes = between(0, 2 ** 28).describe("Longer payloads are cut to this many bytes.");
const connector = z.string().min(1).describe("Its name in the connectors file.");
const messageId = z.string().min(1).optional().describe("Only the message with this id.");
const done = z.object({});
const messageCount = z.object({ messages: z.int().nonnegative() });

const streamEvents = [
  z.object({ type: z.literal("ready") }).describe("First: whatever is published from now is seen."),
  z.object({ type: z.literal("alive") }).describe("Every 15 s, so that proxies keep the stream."),
  z.object({ type: z.literal("skipped"), count: z.int() }).describe("Left out, past a limit."),
] as const;

export const endpoints = {
  status: {
    method: "GET",
    path: "/status",
    summary: "Every edge and matcher, with its figures, and what holds the store's room.",
    role: "viewer",
    scope: "narrowed",
    audit: "refusals",
    request: z.strictObject({}),
    response: views.status,
  },
  listTenants: {
    method: "GET",
    path: "/tenants",
    summary: "The tenants that have had a client or a message on an edge that is running.",
    role: "viewer",
    scope: "narrowed",
    audit: "refusals",
    request: z.strictObject(paging),
    response: views.pageOf(views.tenant),
  },
  listClients: {
    method: "GET",
    path: "/clients",
    summary: "Connected clients, by client id.",
    role: "viewer",
    scope: "tenant",
    audit: "refusals",
    request: z.strictObject({ tenant, search, ...paging }),
    response: views.pageOf(views.connection),
  },
  showClient: {
    method: "GET",
    path: "/client",
    summary: "A client's connection, session, subscriptions, inbox, will and recent trouble.",
    role: "viewer",
    scope: "tenant",
    audit: { kind: "payloads", fields: ["clientId"] },
    request: z.strictObject({ tenant, clientId }),
    response: views.client,
  },
  kickClient: {
    method: "DELETE",
    path: "/connection",
    summary: "Disconnects a client. Its will is published, and a persistent session stays.",
    role: "operator",
    scope: "tenant",
    audit: { kind: "change", fields: ["clientId"] },
    request: z.strictObject({ tenant, clientId }),
    response: done,
  },
  listSessions: {
    method: "GET",
    path: "/sessions",
    summary: "Persistent sessions whose client is offline, by client id or by size.",
    role: "viewer",
    scope: "tenant",
    audit: "refusals",
    request: z.strictObject({
      tenant,
      search,
      sort: z.enum(["id", "bytes"]).default("id").describe("By bytes, the largest inbox is first."),
      ...paging,
    }),
    response: views.pageOf(views.offlineSession),
  },
  deleteSession: {
    method: "DELETE",
    path: "/session",
    summary: "Ends a session, with its subscriptions and inbox, and disconnects its client.",
    role: "operator",
    scope: "tenant",
    audit: { kind: "change", fields: ["clientId"] },
    request: z.strictObject({ tenant, clientId }),
    response: done,
  },
  listRetained: {
    method: "GET",
    path: "/retained",
    summary: "Retained messages, by topic. With no filter, those of `$` topics too.",
    role: "viewer",
    scope: "tenant",
    audit: { kind: "payloads", fields: ["filter"] },
    request: z.strictObject({
      tenant,
      filter: filter.optional(),
      payloadBytes: payloadBytes.default(256),
      ...paging,
    }),
    response: views.pageOf(views.message),
  },
  browseRetained: {
    method: "GET",
    path: "/retained/tree",
    summary: "One level of the tree of retained topics.",
    role: "viewer",
    scope: "tenant",
    audit: "refusals",
    request: z.strictObject({
      tenant,
      parent: textWithout((text) => topicProblem(`${text}/`, Infinity))
        .optional()
        .describe("A node's `topic`, which may be empty. Absent for the top level."),
      ...paging,
    }),
    response: views.pageOf(views.topicNode),
  },
  getRetained: {
    method: "GET",
    path: "/retained/message",
    summary: "The retained message of a topic.",
    role: "viewer",
    scope: "tenant",
    audit: { kind: "payloads", fields: ["topic"] },
    request: z.strictObject({ tenant, topic, payloadBytes: payloadBytes.optional() }),
    response: views.message,
  },
  deleteRetained: {
    method: "DELETE",
    path: "/retained/message",
    summary: "Clears a topic as a client would, so its subscribers get an empty message.",
    role: "operator",
    scope: "tenant",
    audit: { kind: "change", fields: ["topic"] },
    request: z.strictObject({ tenant, topic }),
    response: done,
  },
  listGroups: {
    method: "GET",
    path: "/groups",
    summary: "Share groups, with their members and backlogs.",
    role: "viewer",
    scope: "tenant",
    audit: "refusals",
    request: z.strictObject({ tenant, ...paging, limit: between(1, 100).default(100) }),
    response: views.pageOf(views.group),
  },
  listConnectors: {
    method: "GET",
    path: "/connectors",
    summary: "Connectors, by name, with their states and backlogs.",
    role: "viewer",
    scope: "narrowed",
    audit: "refusals",
    request: z.strictObject(paging),
    response: views.pageOf(views.connector),
  },
  deleteConnector: {
    method: "DELETE",
    path: "/connector",
    summary: "Deletes a connector that no file lists, with the messages that it still holds.",
    role: "admin",
    scope: "cluster",
    audit: { kind: "change", fields: ["connector"] },
    request: z.strictObject({ connector }),
    response: messageCount,
  },
  listSetAside: {
    method: "GET",
    path: "/connector/set-aside",
    summary: "The messages that a connector's far side has refused, oldest first.",
    role: "viewer",
    scope: "narrowed",
    audit: { kind: "payloads", fields: ["connector"] },
    request: z.strictObject({
      connector,
      payloadBytes: payloadBytes.default(256),
      ...paging,
      after: z
        .string()
        .regex(/^\d{1,15}$/, "it is not the `next` of a page")
        .optional(),
    }),
    response: views.pageOf(views.setAsideMessage),
  },
  retrySetAside: {
    method: "POST",
    path: "/connector/retry",
    summary: "Moves the messages that are set aside to the end of the connector's backlog.",
    role: "operator",
    scope: "cluster",
    audit: { kind: "change", fields: ["connector", "id"] },
    request: z.strictObject({ connector, id: messageId }),
    response: messageCount,
  },
  discardSetAside: {
    method: "DELETE",
    path: "/connector/set-aside",
    summary: "Discards the messages that are set aside.",
    role: "operator",
    scope: "cluster",
    audit: { kind: "change", fields: ["connector", "id"] },
    request: z.strictObject({ connector, id: messageId }),
    response: messageCount,
  },
  explain: {
    method: "GET",
    path: "/explain",
    summary: "Who would get a message, and why a client would not. Publishes nothing.",
    role: "viewer",
    scope: "tenant",
    audit: "refusals",
    request: z.strictObject({
      tenant,
      topic,
      clientId: clientId.optional().describe("The client to give a verdict on."),
      from: clientId.optional().describe("The publisher, which matters to No Local."),
      qos: between(0, 2).default(1),
      limit,
    }),
    response: views.explanation,
  },
  publish: {
    method: "POST",
    path: "/publish",
    summary: "Publishes messages, with no access check. If one is invalid, none is published.",
    role: "operator",
    scope: "tenant",
    audit: { kind: "publish", fields: ["messages.topic"] },
    request: z.strictObject({
      tenant,
      messages: z.array(views.newMessage).min(1).max(MESSAGES_AT_ONCE_MAX),
      isDryRun: z.boolean().default(false).describe("Only check the messages."),
    }),
    response: z.object({
      outcomes: z.array(z.enum(["published", "no_subscribers", "refused"])),
    }),
  },
  watch: {
    method: "GET",
    path: "/watch",
    summary: "Live messages that match a filter, up to 1,000 a second.",
    role: "viewer",
    scope: "tenant",
    audit: { kind: "payloads", fields: ["filter"] },
    request: z.strictObject({ tenant, filter, payloadBytes: between(0, 65_536).default(1024) }),
    response: z.discriminatedUnion("type", [
      ...streamEvents,
      z.object({ type: z.literal("message"), atMs: z.number(), message: views.message }),
    ]),
    isStream: true,
  },
  trace: {
    method: "GET",
    path: "/traces",
    summary: "Traces messages across the cluster for as long as the request lasts.",
    role: "viewer",
    scope: "tenant",
    audit: "refusals",
    request: z.strictObject({
      tenant,
      filter: filter.optional(),
      clientId: clientId.optional().describe("Messages from this client or to it."),
    }),
    response: z.discriminatedUnion("type", [
      ...streamEvents,
      z
        .object({ type: z.literal("trace"), traceId: z.string(), spans: z.array(views.span) })
        .describe("Spans that end later, as a slow client's do, follow under the same traceId."),
    ]),
    isStream: true,
  },
  listAudit: {
    method: "GET",
    path: "/audit",
    summary: "Who changed, published, read payloads or was refused, in the order stored.",
    role: "admin",
    scope: "tenant",
    audit: "refusals",
    request: z.strictObject({
      tenant: tenant.unwrap().optional().describe("Absent for all that the operator may see."),
      operator: z.string().optional(),
      kind: z.enum(AUDIT_KINDS).optional(),
      sinceMs: between(0, Number.MAX_SAFE_INTEGER).default(0),
      ...paging,
      after: z
        .string()
        .regex(/^\d{1,15}\.\d{1,4}$/, "it is not the `next` of a page")
        .optional(),
    }),
    response: views.pageOf(auditRecord),
  },
  rebalance: {
    method: "POST",
    path: "/rebalance",
    summary: "One step: for about a second, edges with more than their share disconnect clients.",
    role: "admin",
    scope: "cluster",
    audit: { kind: "change", fields: ["countMax"] },
    request: z.strictObject({
      countMax: between(0, 10_000).describe("Over all edges. With 0, it only reports."),
    }),
    response: z.object({ edges: z.array(views.move) }),
  },
  ...registryEndpoints,
} as const satisfies Record<string, Endpoint>;

export const failure = z.object({ error: z.string().describe("The cause, as a sentence.") });

/** The first thing wrong with a value, and where in the value it is. */
export function firstProblem({ issues }: z.ZodError): string {
  const { path, message } = issues[0]!;
  return path.length === 0 ? message : `${path.join(".")}: ${message}`;
}

export type EndpointName = keyof typeof endpoints;
export type StreamName = "watch" | "trace";
export type ListName = Extract<EndpointName, `list${string}` | "browseRetained">;
/** As a caller gives it, and as a handler gets it. */
export type Input<Name extends EndpointName> = z.input<(typeof endpoints)[Name]["request"]>;
export type Parsed<Name extends EndpointName> = z.output<(typeof endpoints)[Name]["request"]>;
export type Output<Name extends EndpointName> = z.output<(typeof endpoints)[Name]["response"]>;

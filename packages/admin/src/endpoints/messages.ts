import { z } from "zod";
import type { Endpoint } from "../endpoint.ts";
import * as views from "../views/index.ts";
import { between, clientId, filter, limit, tenant, topic } from "./fields.ts";

export const MESSAGES_AT_ONCE_MAX = 1000;

const streamEvents = [
  z.object({ type: z.literal("ready") }).describe("First: whatever is published from now is seen."),
  z
    .object({ type: z.literal("alive") })
    .describe("Every 3 s, so that silence means a lost stream."),
  z
    .object({ type: z.literal("skipped"), count: z.int() })
    .describe("Messages left out, past a limit."),
] as const;

export const messageEndpoints = {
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
      from: clientId.optional().describe("The publisher, for its rights and for No Local."),
      qos: between(0, 2).default(1),
      payloadBytes: between(0, 2 ** 28)
        .default(0)
        .describe("The size of the payload."),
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
        .object({
          type: z.literal("trace"),
          traceId: z.string(),
          spans: z.array(views.span),
          open: z.array(views.openSpan),
        })
        .describe("Spans that end later, as a slow client's do, follow under the same traceId."),
      z
        .object({ type: z.literal("incomplete"), spanCount: z.int() })
        .describe("Spans are missing from recent traces, past a limit."),
    ]),
    isStream: true,
  },
} as const satisfies Record<string, Endpoint>;

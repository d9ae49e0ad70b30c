import { z } from "zod";
import type { Endpoint } from "../endpoint.ts";
import * as views from "../views/index.ts";
import { paging, payloadBytes } from "./fields.ts";

const connector = z.string().min(1).describe("Its name in the connectors file.");
const messageId = z.string().min(1).optional().describe("Only the message with this id.");
const messageCount = z.object({ messages: z.int().nonnegative() });

export const connectorEndpoints = {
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
} as const satisfies Record<string, Endpoint>;

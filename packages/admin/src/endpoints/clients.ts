import { z } from "zod";
import type { Endpoint } from "../endpoint.ts";
import { CLIENT_MEASURES } from "../orders.ts";
import * as views from "../views/index.ts";
import { between, clientId, done, limit, paging, tenant } from "./fields.ts";

const search = z
  .string()
  .trim()
  .toLowerCase()
  .default("")
  .describe("Text that the client id contains, in any case. Spaces around it are ignored.");

export const clientEndpoints = {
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
  topClients: {
    method: "GET",
    path: "/clients/top",
    summary: "The clients that have done the most, connected or not.",
    role: "viewer",
    scope: "tenant",
    audit: "refusals",
    request: z.strictObject({
      tenant,
      by: z
        .enum(CLIENT_MEASURES)
        .default("messages")
        .describe("`messages` and `bytes` are from the client, and `delivered` messages to it."),
      limit: between(1, 100).default(20),
    }),
    response: z.object({ items: z.array(views.topClient) }),
  },
  recentRefusals: {
    method: "GET",
    path: "/refused-connects",
    summary: "The CONNECTs that running edges have refused lately, newest first.",
    role: "viewer",
    scope: "tenant",
    audit: "refusals",
    request: z.strictObject({
      tenant: tenant.unwrap().optional().describe("Absent for all that the operator may see."),
      search,
      limit,
    }),
    response: z.object({ items: z.array(views.refusedConnect) }),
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
} as const satisfies Record<string, Endpoint>;

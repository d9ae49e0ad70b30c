import { z } from "zod";
import { topicProblem } from "@dunlin/topic";
import type { Endpoint } from "../endpoint.ts";
import * as views from "../views/index.ts";
import { done, filter, paging, payloadBytes, tenant, textWithout, topic } from "./fields.ts";

export const retainedEndpoints = {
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
} as const satisfies Record<string, Endpoint>;

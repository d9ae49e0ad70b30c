import { z } from "zod";
import type { Endpoint } from "../endpoint.ts";
import { AUDIT_KINDS, auditRecord } from "../operators.ts";
import * as views from "../views/index.ts";
import { between, paging, tenant } from "./fields.ts";

export const clusterEndpoints = {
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
    summary: "The tenants that are in use, or have a session, retained message, group or device.",
    role: "viewer",
    scope: "narrowed",
    audit: "refusals",
    request: z.strictObject(paging),
    response: views.pageOf(views.tenant),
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
      order: z.enum(["oldest", "newest"]).default("oldest").describe("Which come first."),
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
} as const satisfies Record<string, Endpoint>;

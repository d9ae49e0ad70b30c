// Who uses the admin API, and what the audit log keeps of that.
import { z } from "zod";
import { ROLES } from "./endpoint.ts";

export const operator = z.object({
  name: z.string(),
  role: z.enum(ROLES),
  tenant: z.string().optional().describe("Absent for one who is not held to a tenant."),
  seesPayloads: z.boolean(),
});
export type Operator = z.infer<typeof operator>;

/** The names of those who are not in the operators file. Each is an admin of every tenant. */
export const BUILT_IN_OPERATORS = ["admin-token", "own-token", "anonymous"] as const;

export const AUDIT_KINDS = ["change", "publish", "read", "refusal"] as const;

export const auditRecord = z.object({
  atMs: z.number().describe("Milliseconds since the epoch."),
  kind: z.enum(AUDIT_KINDS),
  operator: z.string().optional().describe("Absent if the request had no valid token."),
  tenant: z.string().optional().describe("The operator's own, or else the request's."),
  address: z.string().optional().describe("Where the connection came from."),
  action: z.string().optional().describe("The endpoint's operationId."),
  details: z
    .record(z.string(), z.union([z.string(), z.number(), z.boolean(), z.array(z.string())]))
    .describe("What the request named. Long texts and lists are cut, and then end in `…`."),
  outcome: z.string().describe("`done`, or why not, such as `forbidden` or `timed-out`."),
  count: z.int().positive().describe("How many requests it stands for; `atMs` is of the last."),
});
export type AuditRecord = z.infer<typeof auditRecord>;

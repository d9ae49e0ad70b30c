import { z } from "zod";
import { history } from "./clients.ts";
import { count, memberName, qos } from "./fields.ts";

const reason = z.string().optional().describe("Why it would be dropped.");

export const recipient = z.object({
  clientId: z.string(),
  outcome: z.enum([
    "delivered",
    "queued",
    "group_member",
    "offline",
    "denied",
    "no_local",
    "dropped",
    "refused",
  ]),
  reason,
  filter: z.string().optional(),
  qos: qos.optional().describe("At which the message would be delivered."),
  edge: z.string().optional(),
  edgeName: memberName.optional(),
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
    "subscribe_refused",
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
  refusal: z
    .object({
      reason: z.enum(["not_authorized", "quota_exceeded"]),
      summary: z.string(),
      rule: z.string().optional(),
    })
    .optional()
    .describe("Set if the publisher would be refused."),
  recipients: z.array(recipient).describe("Clients with a matching subscription, up to `limit`."),
  recipientCount: count,
  groups: z.array(
    z.object({
      shareName: z.string(),
      filter: z.string(),
      dispatcher: z.string().optional(),
      dispatcherName: memberName.optional(),
      outcome: z.enum(["delivered", "queued", "offline", "denied", "dropped", "refused"]),
      reason,
    }),
  ),
  connectors: z
    .array(
      z.object({
        name: z.string(),
        type: z.string(),
        filter: z.string(),
        outcome: z.enum(["queued", "dropped", "refused"]),
        reason,
      }),
    )
    .describe("Those whose filters match. One that queues it sends it out."),
  client: verdict.optional(),
});
export type Explanation = z.infer<typeof explanation>;

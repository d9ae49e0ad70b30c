import { z } from "zod";
import { timeMs } from "./fields.ts";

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

export const openSpan = span
  .extend({ state: z.enum(["waiting", "sent"]).describe("Only a delivery is ever sent.") })
  .describe("A step that had not ended by its `endMs`. Its end follows under the same spanId.");
export type OpenSpan = z.infer<typeof openSpan>;

// What members ask of each other for an operator's live trace.
import { z } from "zod";
import type { FinishedSpan } from "@dunlin/telemetry";
import { takes } from "./call.ts";

const text = z.string();
const number = z.number();

/** Someone on an edge wants to see the traces of some messages. */
const traceWatch = z.object({
  id: text,
  edge: text,
  tenant: text,
  filter: text.optional(),
  /** If set, only messages from this session, or that match its filters. */
  session: text.optional(),
  sessionFilters: z.array(text),
});
export type TraceWatch = z.infer<typeof traceWatch>;

const span: z.ZodType<FinishedSpan> = z.object({
  traceId: text,
  spanId: text,
  parentSpanId: text.optional(),
  name: text,
  kind: z.enum(["server", "client", "producer", "consumer", "internal"]),
  startMs: number,
  endMs: number,
  attributes: z.record(text, z.union([text, number, z.boolean()])),
  error: text.optional(),
});

export const traceCalls = {
  /**
   * To an edge. It gives the watched session's filters, if that is connected there, and how many
   * messages it has left untraced for this watch since the last such call.
   */
  watchTraces: takes(traceWatch).gives<{ filters?: string[]; untracedCount: number }>(),
  /** This and the next name a watch by its id. */
  unwatchTraces: takes(text).gives<null>(),
  reportSpans: takes(
    z.object({
      spans: z.array(z.tuple([text, span, z.enum(["waiting", "sent"]).optional()])),
      lost: z.array(z.tuple([text, number])),
    }),
  ).gives<null>(),
  /** To any member. It gives its time of day, in milliseconds since the epoch. */
  readClock: takes(z.null()).gives<number>(),
};

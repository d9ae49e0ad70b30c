import type { views } from "@dunlin/admin";
import { type Journey, journeysOf } from "./journey.ts";

/** Past these, the oldest are forgotten. */
const JOURNEYS_MAX = 50;
const TRACE_SPANS_MAX = 10_000;
/** How long a tree stays up before a newer one replaces it, so that it can be read. */
const FEATURED_MS_MIN = 2500;

interface Trace {
  readonly traceId: string;
  readonly spans: readonly views.Span[];
  readonly journeys: readonly Journey[];
}

/** The latest traces, newest first, and the message that is drawn unless another is chosen. */
export interface Recent {
  readonly traces: readonly Trace[];
  readonly featured?: Journey;
  readonly featuredAtMs: number;
}

export const NOTHING_RECENT: Recent = { traces: [], featuredAtMs: -Infinity };

/** While paused, no message is added, but late spans still complete those that are listed. */
export function withSpans(
  recent: Recent,
  { traceId, spans: added }: Pick<Trace, "traceId" | "spans">,
  isPaused: boolean,
  nowMs: number,
): Recent {
  const known = recent.traces.find((trace) => trace.traceId === traceId);
  if (known === undefined && isPaused) return recent;
  const spans = [...(known?.spans ?? []), ...added].slice(-TRACE_SPANS_MAX);
  const trace = { traceId, spans, journeys: journeysOf(spans).slice(-JOURNEYS_MAX).reverse() };
  const traces = known
    ? recent.traces.map((each) => (each === known ? trace : each))
    : [trace, ...recent.traces.slice(0, JOURNEYS_MAX - 1)];

  const isNew = added.some(({ name }) => name === "publish");
  if (isNew && !isPaused && nowMs - recent.featuredAtMs >= FEATURED_MS_MIN) {
    return { traces, featured: trace.journeys[0], featuredAtMs: nowMs };
  }
  return { ...recent, traces };
}

export function listJourneys({ traces }: Recent): Journey[] {
  return traces.flatMap(({ journeys }) => journeys).slice(0, JOURNEYS_MAX);
}

import type { Output } from "@dunlin/admin";
import { type Journey, journeysOf } from "./journey.ts";
import type { Span } from "./span.ts";

/** Past these, the oldest are forgotten. */
const JOURNEYS_MAX = 50;
const TRACE_SPANS_MAX = 10_000;
/** How long a tree stays up before a newer one replaces it, so that it can be read. */
const FEATURED_MS_MIN = 2500;

type TraceEvent = Extract<Output<"trace">, { type: "trace" }>;

interface Trace {
  readonly traceId: string;
  readonly spans: readonly Span[];
  readonly journeys: readonly Journey[];
}

/** The latest traces, newest first, and the message that is drawn unless another is chosen. */
export interface Recent {
  readonly traces: readonly Trace[];
  readonly featured?: Journey;
  readonly featuredAtMs: number;
  /** Messages that came while the list was paused. */
  readonly pausedCount: number;
  /** Spans that the cluster could not send. */
  readonly lostSpanCount: number;
}

export const NOTHING_RECENT: Recent = {
  traces: [],
  featuredAtMs: -Infinity,
  pausedCount: 0,
  lostSpanCount: 0,
};

export function withEvent(
  recent: Recent,
  event: Output<"trace">,
  isPaused: boolean,
  nowMs: number,
): Recent {
  if (event.type === "incomplete")
    return { ...recent, lostSpanCount: recent.lostSpanCount + event.spanCount };
  return event.type === "trace" ? withSpans(recent, event, isPaused, nowMs) : recent;
}

/** While paused, no message is added, but late spans still complete those that are listed. */
function withSpans(recent: Recent, event: TraceEvent, isPaused: boolean, nowMs: number): Recent {
  const { traceId } = event;
  const known = recent.traces.find((trace) => trace.traceId === traceId);
  if (known === undefined && isPaused) {
    const count = event.spans.filter(({ name }) => name === "publish").length;
    return { ...recent, pausedCount: recent.pausedCount + count };
  }
  const byId = new Map(known?.spans.map((span) => [span.spanId, span]));
  let isNew = false;
  for (const span of [...event.open, ...event.spans]) {
    const earlier = byId.get(span.spanId);
    isNew ||= earlier === undefined && span.name === "publish";
    byId.set(span.spanId, { ...span, attributes: { ...earlier?.attributes, ...span.attributes } });
  }
  const spans = [...byId.values()].slice(-TRACE_SPANS_MAX);
  const trace = { traceId, spans, journeys: journeysOf(spans).slice(-JOURNEYS_MAX).reverse() };
  const traces = known
    ? recent.traces.map((each) => (each === known ? trace : each))
    : [trace, ...recent.traces.slice(0, JOURNEYS_MAX - 1)];

  if (isNew && !isPaused && nowMs - recent.featuredAtMs >= FEATURED_MS_MIN) {
    return { ...recent, traces, featured: trace.journeys[0], featuredAtMs: nowMs };
  }
  return { ...recent, traces };
}

export function listJourneys({ traces }: Recent): Journey[] {
  return traces.flatMap(({ journeys }) => journeys).slice(0, JOURNEYS_MAX);
}

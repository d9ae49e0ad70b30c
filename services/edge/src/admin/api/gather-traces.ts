import type { views } from "@dunlin/admin";
import type { FinishedSpan, OpenState } from "@dunlin/telemetry";
import { Attribute, LOCATE_SPAN } from "../../observe/attributes.ts";
import type { TraceListener } from "../live-traces.ts";
import type { Feed } from "./feed.ts";

/** Nothing marks a trace's end, so it is sent once it has been quiet, or has been held long. */
const QUIET_MS = 300;
const HELD_MS_MAX = 2000;
const HELD_SPANS_MAX = 50_000;

interface Gathering {
  /** By id, so that a span's end replaces the news that it is under way. */
  readonly spans: Map<string, [FinishedSpan, OpenState | undefined]>;
  readonly firstAtMs: number;
  lastAtMs: number;
}

/** Takes spans as they come from every process, and feeds them on trace by trace. */
export function gatherTraces(feed: Feed): TraceListener {
  const traces = new Map<string, Gathering>();
  let heldCount = 0;
  let lostCount = 0;

  const timer = setInterval(() => {
    const nowMs = performance.now();
    for (const [traceId, gathering] of traces) {
      if (nowMs - gathering.lastAtMs < QUIET_MS && nowMs - gathering.firstAtMs < HELD_MS_MAX)
        continue;
      traces.delete(traceId);
      heldCount -= gathering.spans.size;
      const { spans, open } = arrange(gathering);
      if (spans.length + open.length === 0) continue;
      if (feed.offer(() => ({ type: "trace", traceId, spans, open }))) continue;
      const messageCount = spans.filter(({ name }) => name === "publish").length;
      if (messageCount > 0) feed.skip(messageCount);
      else lostCount += spans.length;
    }
    if (lostCount > 0 && feed.offer(() => ({ type: "incomplete", spanCount: lostCount })))
      lostCount = 0;
  }, QUIET_MS / 3).unref();
  feed.onClose(() => clearInterval(timer));

  return {
    onSpan(span, state) {
      if (heldCount >= HELD_SPANS_MAX) return void lostCount++;
      const nowMs = performance.now();
      const trace = traces.get(span.traceId) ?? { spans: new Map(), firstAtMs: nowMs, lastAtMs: 0 };
      traces.set(span.traceId, trace);
      if (!trace.spans.has(span.spanId)) heldCount++;
      trace.spans.set(span.spanId, [span, state]);
      trace.lastAtMs = nowMs;
    },
    onSpansLost: (count) => void (lostCount += count),
    onUntraced: (count) => feed.skip(count),
  };
}

/** In order of their start, and with each session's `store` saying where its client is connected. */
function arrange(gathering: Gathering): { spans: views.Span[]; open: views.OpenSpan[] } {
  const all = [...gathering.spans.values()].sort(([a], [b]) => a.startMs - b.startMs);
  const places = new Map<unknown, FinishedSpan["attributes"]>();
  for (const [{ name, attributes }] of all)
    if (name === LOCATE_SPAN) places.set(attributes[Attribute.clientId], attributes);

  const spans: views.Span[] = [];
  const open: views.OpenSpan[] = [];
  for (const [span, state] of all) {
    if (span.name === LOCATE_SPAN) continue;
    const place = span.name === "store" && places.get(span.attributes[Attribute.clientId]);
    if (place) {
      span.attributes[Attribute.clientEdge] = place[Attribute.edge]!;
      span.attributes[Attribute.clientProcess] = place[Attribute.process]!;
    }
    if (state === undefined) spans.push(span);
    else open.push({ ...span, state });
  }
  return { spans, open };
}

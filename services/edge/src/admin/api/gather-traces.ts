import type { FinishedSpan } from "@dunlin/telemetry";
import type { Feed } from "./feed.ts";

/** Nothing marks a trace's end, so it is sent once it has been quiet, or has been held long. */
const QUIET_MS = 300;
const HELD_MS_MAX = 2000;
const HELD_SPANS_MAX = 50_000;

interface Gathering {
  readonly spans: FinishedSpan[];
  readonly firstAtMs: number;
  lastAtMs: number;
}

/** Returns what takes spans, as they come from every process, and feeds them on trace by trace. */
export function gatherTraces(feed: Feed): (span: FinishedSpan) => void {
  const traces = new Map<string, Gathering>();
  let heldCount = 0;
  const timer = setInterval(() => {
    const nowMs = performance.now();
    for (const [traceId, { spans, firstAtMs, lastAtMs }] of traces) {
      if (nowMs - lastAtMs < QUIET_MS && nowMs - firstAtMs < HELD_MS_MAX) continue;
      traces.delete(traceId);
      heldCount -= spans.length;
      feed.send(() => ({
        type: "trace",
        traceId,
        spans: spans.sort((a, b) => a.startMs - b.startMs),
      }));
    }
  }, QUIET_MS / 3).unref();
  feed.onClose(() => clearInterval(timer));

  return (span) => {
    if (heldCount >= HELD_SPANS_MAX) return feed.skip();
    const nowMs = performance.now();
    const trace = traces.get(span.traceId) ?? { spans: [], firstAtMs: nowMs, lastAtMs: nowMs };
    traces.set(span.traceId, trace);
    trace.spans.push(span);
    trace.lastAtMs = nowMs;
    heldCount++;
  };
}

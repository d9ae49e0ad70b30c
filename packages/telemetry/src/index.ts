export { type Health, Routes, startAdmin } from "./admin.ts";
export { type FinishedSpan, type SpanExport } from "./finished-span.ts";
export { createLogger, type Logger, type LoggerOptions, warningEvery } from "./logger.ts";
export {
  gauge,
  Histogram,
  type Metric,
  type MetricFamily,
  type Sample,
  toFamily,
} from "./metric.ts";
export { watchProcess } from "./process-metrics.ts";
export { metricsRoutes } from "./prometheus.ts";
export { type Service } from "./service.ts";
export { startSpanExport } from "./span-export.ts";
export { type OpenState, type SpanReport } from "./span-reports.ts";
export { type Attributes, Span, Spans } from "./spans.ts";
export { decodeTrace, type TraceContext } from "./trace-context.ts";

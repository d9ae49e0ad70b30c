import { setTimeout as sleep } from "node:timers/promises";
import type { FinishedSpan, SpanExport } from "./finished-span.ts";
import { warningEvery, type Logger } from "./logger.ts";
import { cleanOtelVariables, readSampling } from "./otel-variables.ts";

/** The messaging conventions are not stable yet, so spans say which edition they follow. */
const SCHEMA_URL = "https://opentelemetry.io/schemas/1.37.0";
const FLUSH_MS_MAX = 2000;
const COMPLAINT_INTERVAL_MS = 60_000;

export interface SpanExportOptions {
  /** Unless OTEL_SERVICE_NAME gives another. */
  readonly serviceName: string;
  readonly version: string;
  readonly log: Logger;
}

/**
 * Sends spans over OTLP, as the standard OTEL_* variables say. The SDK's batch processor bounds the
 * queue. Undefined with no endpoint, and the SDK (140 ms, 25 MB) is then never loaded.
 */
export async function startSpanExport(options: SpanExportOptions): Promise<SpanExport | undefined> {
  const { serviceName, version, log } = options;
  for (const ignored of cleanOtelVariables(process.env)) {
    log.warn(ignored, "a variable's value is not understood, so its default is used");
  }
  const sampling = readSampling(process.env);
  if (sampling === undefined) return undefined;
  const { NodeSDK, api, core, resources, tracing } = await import("@opentelemetry/sdk-node");

  // Spans come finished, with ids that other processes already refer to.
  let current: FinishedSpan;
  const sdk = new NodeSDK({
    idGenerator: { generateTraceId: () => current.traceId, generateSpanId: () => current.spanId },
    sampler: new tracing.AlwaysOnSampler(),
    resource: resources.defaultResource().merge(
      resources.resourceFromAttributes({
        "service.name": serviceName,
        "service.version": version,
        "process.pid": process.pid,
      }),
    ),
    // Not the process detector: it sends the command line, with any secret in it.
    resourceDetectors: [resources.hostDetector, resources.envDetector],
    // Left unset, these two signals would go to the endpoint as well.
    metricReaders: [],
    logRecordProcessors: [],
    // The default one hooks every promise and callback. The SDK takes null, though its types do not.
    contextManager: null as never,
  });
  sdk.start();
  const warn = warningEvery(COMPLAINT_INTERVAL_MS, log);
  const complain = (error: unknown): void =>
    warn({ cause: String(error) }, "spans were dropped: the collector did not take them");
  core.setGlobalErrorHandler(complain);
  const tracer = api.trace
    .getTracerProvider()
    .getTracer("dunlin", version, { schemaUrl: SCHEMA_URL });
  log.info(sampling, "exporting traces");

  return {
    ...sampling,
    export(finished) {
      const { traceId, parentSpanId, name, startMs, endMs, attributes, error } = finished;
      const kind = api.SpanKind[finished.kind.toUpperCase() as Uppercase<FinishedSpan["kind"]>];
      const parent =
        parentSpanId === undefined
          ? api.ROOT_CONTEXT
          : api.trace.setSpanContext(api.ROOT_CONTEXT, {
              traceId,
              spanId: parentSpanId,
              traceFlags: api.TraceFlags.SAMPLED,
            });
      current = finished;
      const startTime = core.millisToHrTime(startMs);
      const span = tracer.startSpan(name, { kind, attributes, startTime }, parent);
      if (error !== undefined) span.setStatus({ code: api.SpanStatusCode.ERROR, message: error });
      span.end(core.millisToHrTime(endMs));
    },
    stop: () =>
      Promise.race([
        sdk.shutdown().catch(complain),
        sleep(FLUSH_MS_MAX, undefined, { ref: false }),
      ]),
  };
}

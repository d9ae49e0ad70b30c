import type { SpanExport } from "./finished-span.ts";

export type Sampling = Pick<SpanExport, "sampleRatio" | "followsParent">;

/** The SDK's own default, every trace, would cost a busy broker most of its rate. */
const DEFAULT_RATIO = 0.001;

/** What the variables ask for, once cleaned. Undefined if no trace is to be sent anywhere. */
export function readSampling(env: NodeJS.ProcessEnv): Sampling | undefined {
  const endpoint = env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT ?? env.OTEL_EXPORTER_OTLP_ENDPOINT;
  const isOff = env.OTEL_SDK_DISABLED === "true" || env.OTEL_TRACES_EXPORTER === "none";
  if (endpoint === undefined || isOff) return undefined;

  const sampler = env.OTEL_TRACES_SAMPLER ?? "parentbased_traceidratio";
  const sampleRatio = sampler.endsWith("traceidratio")
    ? Number(env.OTEL_TRACES_SAMPLER_ARG ?? DEFAULT_RATIO)
    : Number(sampler.endsWith("always_on"));
  return { sampleRatio, followsParent: sampler.startsWith("parentbased_") };
}

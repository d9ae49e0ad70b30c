// OpenTelemetry asks that a variable with a value that is not understood be reported and then taken
// as unset, and that names be read in any case. The SDK is silent, and may export nothing instead.
import type { SpanExport } from "./finished-span.ts";

interface Kind {
  readonly expected: string;
  /** The value as the SDK wants it written, or undefined if it is not of this kind. */
  read(text: string): string | undefined;
}

function oneOf(...names: string[]): Kind {
  return {
    expected: `one of ${names.join(", ")}`,
    read: (text) => names.find((name) => name === text.toLowerCase()),
  };
}

function listOf(...names: string[]): Kind {
  return {
    expected: `any of ${names.join(", ")}`,
    read(text) {
      const given = text.toLowerCase().match(/[^,\s]+/g) ?? [];
      return given.every((name) => names.includes(name)) ? given.join(",") : undefined;
    },
  };
}

function wholeFrom(min: number): Kind {
  return {
    expected: `a whole number from ${min} to 2147483647`,
    read: (text) => (/^\d+$/.test(text) && +text >= min && +text < 2 ** 31 ? text : undefined),
  };
}

const ratio: Kind = {
  expected: "a number from 0 to 1",
  read: (text) => (+text >= 0 && +text <= 1 ? text : undefined),
};

const url: Kind = {
  expected: "a URL such as http://127.0.0.1:4318",
  read: (text) => (/^https?:\/\//i.test(text) && URL.canParse(text) ? text : undefined),
};

const SAMPLERS = ["always_on", "always_off", "traceidratio"];

/** By a pattern for what follows `OTEL_`. */
const KINDS: Readonly<Record<string, Kind>> = {
  SDK_DISABLED: oneOf("true", "false"),
  LOG_LEVEL: oneOf("none", "error", "warn", "info", "debug", "verbose", "all"),
  PROPAGATORS: listOf("tracecontext", "baggage", "b3", "b3multi", "jaeger", "none"),
  TRACES_EXPORTER: listOf("otlp", "zipkin", "console", "none"),
  TRACES_SAMPLER: oneOf(...SAMPLERS, ...SAMPLERS.map((name) => `parentbased_${name}`)),
  TRACES_SAMPLER_ARG: ratio,
  "EXPORTER_OTLP_(TRACES_)?ENDPOINT": url,
  "EXPORTER_OTLP_(TRACES_)?PROTOCOL": oneOf("http/protobuf", "http/json", "grpc"),
  "EXPORTER_OTLP_(TRACES_)?COMPRESSION": oneOf("gzip", "none"),
  "EXPORTER_OTLP_(TRACES_)?INSECURE": oneOf("true", "false"),
  "EXPORTER_OTLP_(TRACES_)?TIMEOUT": wholeFrom(1),
  "BSP_(SCHEDULE_DELAY|EXPORT_TIMEOUT)": wholeFrom(0),
  "BSP_MAX_(QUEUE|EXPORT_BATCH)_SIZE": wholeFrom(1),
  "\\w+_(COUNT|LENGTH)_LIMIT": wholeFrom(0),
};

export interface Ignored {
  readonly variable: string;
  readonly expected: string;
}

/** Changes `env` in place, since the SDK reads no other. Returns what it had to remove. */
export function cleanOtelVariables(env: NodeJS.ProcessEnv): Ignored[] {
  const ignored: Ignored[] = [];
  for (const [pattern, kind] of Object.entries(KINDS)) {
    const matcher = RegExp(`^OTEL_${pattern}$`);
    for (const variable of Object.keys(env).filter((name) => matcher.test(name))) {
      const text = env[variable]?.trim();
      const value = text && kind.read(text);
      if (value) env[variable] = value;
      else delete env[variable];
      if (text && !value) ignored.push({ variable, expected: kind.expected });
    }
  }
  return ignored;
}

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

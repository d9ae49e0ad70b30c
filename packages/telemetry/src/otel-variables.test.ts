import { expect, test } from "vitest";
import { cleanOtelVariables, readSampling } from "./otel-variables.ts";

const ENDPOINT = { OTEL_EXPORTER_OTLP_ENDPOINT: "http://127.0.0.1:4318" };

test.for([
  [{}, { sampleRatio: 0.001, followsParent: true }],
  [{ OTEL_TRACES_SAMPLER_ARG: "0.5" }, { sampleRatio: 0.5, followsParent: true }],
  [{ OTEL_TRACES_SAMPLER: "always_on" }, { sampleRatio: 1, followsParent: false }],
  [{ OTEL_TRACES_SAMPLER: "parentbased_always_off" }, { sampleRatio: 0, followsParent: true }],
  [{ OTEL_EXPORTER_OTLP_ENDPOINT: "" }, undefined],
  [{ OTEL_SDK_DISABLED: "TRUE" }, undefined],
  [{ OTEL_TRACES_EXPORTER: " None" }, undefined],
] as const)("%j gives %j", ([given, expected]) => {
  const env = { ...ENDPOINT, ...given };
  expect(cleanOtelVariables(env)).toEqual([]);
  expect(readSampling(env)).toEqual(expected);
});

test.for([
  ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "collector:4318"],
  ["OTEL_TRACES_SAMPLER", "jaeger_remote"],
  ["OTEL_TRACES_SAMPLER_ARG", "10%"],
  ["OTEL_TRACES_SAMPLER_ARG", "1.5"],
  ["OTEL_TRACES_EXPORTER", "jaeger"],
  ["OTEL_SDK_DISABLED", "yes"],
  ["OTEL_EXPORTER_OTLP_PROTOCOL", "http"],
  ["OTEL_EXPORTER_OTLP_TRACES_COMPRESSION", "zstd"],
  ["OTEL_EXPORTER_OTLP_TIMEOUT", "10s"],
  ["OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "0"],
  ["OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "-1"],
] as const)("%s=%s is named, and taken as unset", ([variable, value]) => {
  const env = { ...ENDPOINT, [variable]: value };
  expect(cleanOtelVariables(env)).toMatchObject([{ variable }]);
  expect(env).toEqual(ENDPOINT);
});

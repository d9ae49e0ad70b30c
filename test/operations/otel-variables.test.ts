import { expect } from "vitest";
import { test } from "../support/fixtures.ts";
import { startCollector } from "./collector.ts";

test("unknown OTEL_ values are named in warnings, and traces go out by the defaults", async ({
  startCluster,
  connect,
  defer,
}) => {
  const collector = await startCollector();
  defer(() => collector.close());
  const unknown = {
    OTEL_TRACES_EXPORTER: "jaeger",
    OTEL_TRACES_SAMPLER: "xray",
    OTEL_TRACES_SAMPLER_ARG: "10%",
    OTEL_EXPORTER_OTLP_PROTOCOL: "http",
  };
  const env = {
    ...unknown,
    OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
    OTEL_BSP_SCHEDULE_DELAY: "20",
  };
  const edge = (await startCluster({ edges: 1, env })).edges[0]!;

  const warned = edge.linesLike({ level: "warn" }).flatMap(({ fields }) => fields.variable ?? []);
  expect(warned).toEqual(Object.keys(unknown));
  await edge.logged({ msg: "exporting traces", sampleRatio: 0.001, followsParent: true });
  const traceId = "ab".repeat(16);
  const userProperties = { traceparent: `00-${traceId}-${"cd".repeat(8)}-01` };
  await (await connect(edge)).publish("a", "x", { properties: { userProperties } });
  await expect.poll(() => collector.spans.map((span) => span.traceId)).toContain(traceId);
});

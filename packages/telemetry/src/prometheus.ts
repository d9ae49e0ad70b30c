import { Routes } from "./admin.ts";
import type { Metric } from "./metric.ts";

/** Serves /metrics in Prometheus's text format. Names must be unique. */
export function metricsRoutes(read: () => readonly Metric[]): Routes {
  return new Routes().get("/metrics", async (context) => {
    // Imported here, so that a process which is never scraped does not pay to load it.
    const { AggregatorRegistry } = await import("prom-client");
    // The one way to give prom-client a histogram whose buckets are already counted.
    const registry = AggregatorRegistry.aggregate([read().map(toFamily)]);
    return context.body(await registry.metrics(), 200, { "content-type": registry.contentType });
  });
}

/** In the form of prom-client's `getMetricsAsJSON`. */
function toFamily(metric: Metric): object {
  const name = `dunlin_${metric.name}`;
  const { help, type } = metric;
  return { name, help, type, aggregator: "first", values: samples(name, metric) };
}

function samples(name: string, { type, value }: Metric): object[] {
  if (typeof value === "number") return [{ labels: {}, value }];
  if (type !== "histogram") return value.map(([labels, each]) => ({ labels, value: each }));
  let total = 0;
  return [
    ...Array.from(value.counts, (count, bucket) => ({
      metricName: `${name}_bucket`,
      labels: { le: value.bounds[bucket] ?? "+Inf" },
      value: (total += count),
    })),
    { metricName: `${name}_sum`, labels: {}, value: value.sum },
    { metricName: `${name}_count`, labels: {}, value: total },
  ];
}

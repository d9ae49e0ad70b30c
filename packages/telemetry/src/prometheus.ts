import { Routes } from "./admin.ts";
import type { MetricFamily } from "./metric.ts";

/** Serves /metrics in Prometheus's text format. */
export function metricsRoutes(read: () => MetricFamily[] | Promise<MetricFamily[]>): Routes {
  return new Routes().get("/metrics", async (context) => {
    // Imported here, so that a process which is never scraped does not pay to load it.
    const { AggregatorRegistry } = await import("prom-client");
    // The one way to give prom-client a histogram whose buckets are already counted.
    const registry = AggregatorRegistry.aggregate([(await read()).map(forPromClient)]);
    return context.body(await registry.metrics(), 200, { "content-type": registry.contentType });
  });
}

/** In the form of prom-client's `getMetricsAsJSON`. */
function forPromClient(family: MetricFamily): object {
  const { help, type, samples } = family;
  const name = `dunlin_${family.name}`;
  const values = samples.map(({ suffix, labels, value }) => ({
    metricName: name + suffix,
    labels,
    value,
  }));
  return { name, help, type, aggregator: "first", values };
}

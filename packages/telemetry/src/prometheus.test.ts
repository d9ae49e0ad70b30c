import { expect, test } from "vitest";
import { gauge, Histogram, toFamily } from "./metric.ts";
import { metricsRoutes } from "./prometheus.ts";

test("each kind of metric is served in Prometheus's text format", async () => {
  const histogram = new Histogram([0.5, 2]);
  for (const value of [0.25, 1, 1, 7]) histogram.observe(value);
  const response = await metricsRoutes(() =>
    [
      { name: "sent_total", help: "Sent.", type: "counter", value: 3 },
      gauge("files", "Files.", [
        [{ setting: 'a"b' }, 1],
        [{ setting: "c" }, 0],
      ]),
      { name: "size", help: "Size.", type: "histogram", value: histogram },
    ].map(toFamily),
  ).request("/metrics");

  expect(response.headers.get("content-type")).toBe("text/plain; version=0.0.4; charset=utf-8");
  expect((await response.text()).split("\n").filter(Boolean)).toEqual([
    "# HELP dunlin_sent_total Sent.",
    "# TYPE dunlin_sent_total counter",
    "dunlin_sent_total 3",
    "# HELP dunlin_files Files.",
    "# TYPE dunlin_files gauge",
    'dunlin_files{setting="a\\"b"} 1',
    'dunlin_files{setting="c"} 0',
    "# HELP dunlin_size Size.",
    "# TYPE dunlin_size histogram",
    'dunlin_size_bucket{le="0.5"} 1',
    'dunlin_size_bucket{le="2"} 3',
    'dunlin_size_bucket{le="+Inf"} 4',
    "dunlin_size_sum 9.25",
    "dunlin_size_count 4",
  ]);
});

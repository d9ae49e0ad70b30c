import { expect, test } from "vitest";
import { gauge, Histogram, toFamily } from "@dunlin/telemetry";
import { KEEP_MS, LastingMetrics } from "./lasting-metrics.ts";

const counter = (value: number) =>
  toFamily({ name: "sent_total", help: "", type: "counter", value });

function histogram(...values: number[]) {
  const value = new Histogram([1]);
  for (const each of values) value.observe(each);
  return toFamily({ name: "size", help: "", type: "histogram", value });
}

function rig() {
  const clock = { nowMs: 0, monotonicMs: () => clock.nowMs };
  const metrics = new LastingMetrics(clock);
  const values = () => metrics.read().flatMap(({ samples }) => samples.map(({ value }) => value));
  return { clock, metrics, values };
}

test.for([
  ["follows the worker's", [3, 5], 5],
  ["stays while the worker is gone", [3, "died"], 3],
  ["adds a replacement's, even one that is higher", [3, "died", 4, 6], 9],
  ["stays while the worker is out of the cluster, and adds what follows", [3, "absent", 1], 4],
] as const)("a counter %s", ([, steps, expected]) => {
  const { metrics, values } = rig();
  for (const step of steps) {
    if (step === "died") metrics.onProcessEnded();
    else metrics.update(step === "absent" ? [] : [counter(step)]);
  }
  expect(values()).toEqual([expected]);
});

test("a histogram's parts begin again together", () => {
  const { metrics, values } = rig();
  metrics.update([histogram(1)]);
  metrics.update([histogram(5, 5)]);
  expect(values()).toEqual([1, 3, 11, 3]);
});

test("a gauge goes with its worker, and a counter once it has long been absent", () => {
  const { clock, metrics, values } = rig();
  metrics.update([toFamily(gauge("connections", "", 7)), counter(3)]);
  expect(values()).toEqual([7, 3]);
  metrics.onProcessEnded();
  expect(values()).toEqual([3]);
  clock.nowMs += KEEP_MS + 1;
  metrics.update([]);
  expect(values()).toEqual([]);
});

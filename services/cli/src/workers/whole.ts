// What the admin port says of a parent and its workers together.
import { gauge, toFamily, type Health, type Metric, type MetricFamily } from "@dunlin/telemetry";
import type { Worker } from "./worker.ts";

type Probed = Pick<Worker, "role" | "name" | "isReady" | "problems">;

/** One ready edge is enough, since clients are given only to those. Any other role is needed. */
export function healthOf(workers: readonly Probed[]): Health {
  const edges = workers.filter(({ role }) => role === "edge");
  const isReady =
    edges.some((edge) => edge.isReady) &&
    workers.every((each) => each.role === "edge" || each.isReady);
  const isCommon = (problem: string): boolean =>
    edges.every(({ problems }) => problems.includes(problem));
  const problems = workers.flatMap(({ name, problems }) =>
    problems.map((problem) => (isCommon(problem) ? problem : `${name}: ${problem}`)),
  );
  return { isReady, problems: [...new Set(problems)] };
}

/** Each process's series have its label. Sums would be wrong for a gauge such as an expiry or a limit. */
export async function metricsOf(
  workers: readonly Worker[],
  parentMetrics: readonly Metric[],
  overflowCount: number,
): Promise<MetricFamily[]> {
  const labelled = await Promise.all(
    workers.map(async (each) => withLabel(each.label, await each.metrics())),
  );
  const byWorker = (valueOf: (worker: Worker) => number): [{ worker: string }, number][] =>
    workers.map((each) => [{ worker: each.label }, valueOf(each)]);
  const own: Metric[] = [
    gauge(
      "worker_ready",
      "1 while a worker can do its job.",
      byWorker(({ isReady }) => Number(isReady)),
    ),
    {
      name: "worker_restarts_total",
      help: "Times that a worker has been replaced.",
      type: "counter",
      value: byWorker(({ startCount }) => startCount - 1),
    },
    {
      name: "connections_turned_away_total",
      help: "Connections closed because no worker took them in time.",
      type: "counter",
      value: overflowCount,
    },
  ];
  return merge([
    ...own.map(toFamily),
    ...withLabel("parent", parentMetrics.map(toFamily)),
    ...labelled.flat(),
  ]);
}

function withLabel(worker: string, families: readonly MetricFamily[]): MetricFamily[] {
  return families.map((family) => ({
    ...family,
    samples: family.samples.map((sample) => ({ ...sample, labels: { worker, ...sample.labels } })),
  }));
}

/** A scrape may name each metric only once. */
function merge(families: readonly MetricFamily[]): MetricFamily[] {
  const byName = new Map<string, MetricFamily>();
  for (const family of families) {
    const earlier = byName.get(family.name)?.samples ?? [];
    byName.set(family.name, { ...family, samples: [...earlier, ...family.samples] });
  }
  return [...byName.values()];
}

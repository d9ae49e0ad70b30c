/** Counts in plain numbers: an SDK's instrument costs more than routing a message does. */
export class Histogram {
  /** The buckets' inclusive upper bounds, ascending. */
  readonly bounds: readonly number[];
  /** A count for each bucket, not cumulative; the last is for values past every bound. */
  readonly counts: Float64Array;
  sum = 0;

  constructor(bounds: readonly number[]) {
    this.bounds = bounds;
    this.counts = new Float64Array(bounds.length + 1);
  }

  observe(value: number, count = 1): void {
    const { bounds } = this;
    let bucket = 0;
    while (bucket < bounds.length && value > bounds[bucket]!) bucket++;
    this.counts[bucket]! += count;
    this.sum += value * count;
  }
}

/** Never a topic or a client id: their number has no bound. */
export type Labels = Record<string, string>;

export type Metric = {
  /** Without the `dunlin_` prefix. A counter's name ends in `_total`. */
  name: string;
  help: string;
} & (
  | { type: "counter" | "gauge"; value: number | [labels: Labels, value: number][] }
  | { type: "histogram"; value: Histogram }
);

export function gauge(name: string, help: string, value: number | [Labels, number][]): Metric {
  return { name, help, type: "gauge", value };
}

/** One line of a scrape. */
export interface Sample {
  /** What follows the family's name, for the parts of a histogram. */
  readonly suffix: "" | "_bucket" | "_sum" | "_count";
  readonly labels: Labels;
  readonly value: number;
}

/** A metric as it was when it was read, in plain data. */
export interface MetricFamily extends Pick<Metric, "name" | "help" | "type"> {
  readonly samples: Sample[];
}

export function toFamily(metric: Metric): MetricFamily {
  const { name, help, type } = metric;
  return { name, help, type, samples: samplesOf(metric) };
}

function samplesOf({ type, value }: Metric): Sample[] {
  if (typeof value === "number") return [{ suffix: "", labels: {}, value }];
  if (type !== "histogram")
    return value.map(([labels, each]) => ({ suffix: "", labels, value: each }));
  let total = 0;
  return [
    ...Array.from(value.counts, (count, bucket): Sample => ({
      suffix: "_bucket",
      labels: { le: String(value.bounds[bucket] ?? "+Inf") },
      value: (total += count),
    })),
    { suffix: "_sum", labels: {}, value: value.sum },
    { suffix: "_count", labels: {}, value: total },
  ];
}

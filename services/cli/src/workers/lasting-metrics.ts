import type { Clock } from "@dunlin/runtime";
import type { MetricFamily, Sample } from "@dunlin/telemetry";

/** A series that no reading has had for this long is forgotten, as that of a tenant which has gone. */
export const KEEP_MS = 3_600_000;

/** One line of a counter or a histogram. */
interface Series {
  /** With all that was counted before the worker last began again at zero. */
  total: Sample;
  /** The worker's own figure, at the last reading. */
  lastValue: number;
  readAtMs: number;
}

/**
 * One worker's metrics, whose counters and histograms never fall. The worker's own begin again
 * at zero when it is replaced, and some do when it rejoins the cluster.
 */
export class LastingMetrics {
  #gauges: MetricFamily[] = [];
  readonly #counted = new Map<string, { family: MetricFamily; series: Map<string, Series> }>();

  constructor(private readonly clock: Pick<Clock, "monotonicMs">) {}

  update(families: readonly MetricFamily[]): void {
    const readAtMs = this.clock.monotonicMs();
    this.#gauges = families.filter(({ type }) => type === "gauge");
    for (const family of families.filter(({ type }) => type !== "gauge")) {
      const series = this.#counted.get(family.name)?.series ?? new Map<string, Series>();
      this.#counted.set(family.name, { family, series });
      const hasFallen = (sample: Sample): boolean =>
        sample.value < (series.get(keyOf(sample))?.lastValue ?? 0);
      // A histogram's parts begin again together, though some may already have passed their old figures.
      const isNewHistogram = family.type === "histogram" && family.samples.some(hasFallen);
      for (const sample of family.samples) {
        const known = series.get(keyOf(sample));
        const lastValue = isNewHistogram || hasFallen(sample) ? 0 : (known?.lastValue ?? 0);
        const total = { ...sample, value: (known?.total.value ?? 0) + (sample.value - lastValue) };
        series.set(keyOf(sample), { total, lastValue: sample.value, readAtMs });
      }
    }
    for (const { series } of this.#counted.values())
      for (const [key, each] of series) if (readAtMs - each.readAtMs > KEEP_MS) series.delete(key);
  }

  onProcessEnded(): void {
    this.#gauges = [];
    for (const { series } of this.#counted.values())
      for (const each of series.values()) each.lastValue = 0;
  }

  read(): MetricFamily[] {
    const counted = [...this.#counted.values()].map(({ family, series }) => ({
      ...family,
      samples: [...series.values()].map(({ total }) => total),
    }));
    return [...this.#gauges, ...counted];
  }
}

function keyOf({ suffix, labels }: Sample): string {
  return suffix + JSON.stringify(labels);
}

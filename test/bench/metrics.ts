import type { Dunlin } from "../support/dunlin.ts";

/** The first sample of a metric, named without its `dunlin_`. */
export async function scrapeMetric(process: Dunlin, name: string): Promise<number> {
  const text = await process.text("/metrics");
  return Number(new RegExp(`^dunlin_${name}(?:{.*})? (.*)$`, "m").exec(text)![1]);
}

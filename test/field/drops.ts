import { expect } from "vitest";
import type { Cluster } from "../support/cluster.ts";

/** Waits until the edges have logged exactly so many drops with these fields. */
export async function untilDropped(cluster: Cluster, fields: object, count: number) {
  const logged = () =>
    cluster.edges
      .flatMap((edge) => edge.linesLike({ msg: "messages dropped", ...fields }))
      .reduce((sum, line) => sum + Number(line.fields.count), 0);
  await expect.poll(logged).toBe(count);
}

import { partitionOf } from "@dunlin/topic";
import { keys } from "@dunlin/wire";
import type { Dunlin } from "./dunlin.ts";
import { numbered } from "./messages.ts";

/** A single server would have one, and nothing that merges several would be tried. */
export const PARTITIONS = 3;

/** A client id whose session is in that partition. */
export const idIn = (partition: number, prefix: string) =>
  numbered(100)
    .map((suffix) => prefix + suffix)
    .find((id) => partitionOf(keys.session("default", id), PARTITIONS) === partition)!;

/** Of two matchers, the second to join serves the last partition. */
export const untilServing = (matcher: Dunlin, count: number) =>
  matcher.until(`${count} partitions`, async () =>
    (await matcher.text("/metrics")).includes(`\ndunlin_partitions ${count}\n`),
  );

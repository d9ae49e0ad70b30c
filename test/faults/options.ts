import { Command, InvalidArgumentError, Option } from "commander";
import { FAULTS, ROLLOUT, scheduleOf, type FaultKind } from "./faults.ts";

const SEEDS_MAX = 10_000;

export interface Options {
  readonly leaseMs: number;
  readonly runs: { readonly seed: string; readonly schedule: readonly FaultKind[] }[];
}

export function readOptions(): Options {
  const { seeds, faults, lease, kinds } = new Command("npm run test:faults --")
    .description("Harms a cluster under traffic, and judges what its clients saw.")
    .addOption(
      new Option("--seeds <list>", 'numbers, ranges such as 1-20, and "rollout"')
        .argParser(seedList)
        .default(["1", "2", "3", "rollout"], "1-3,rollout"),
    )
    .option("--faults <count>", "faults for each numbered seed", count, 8)
    .option("--lease <seconds>", "the lease of edges and matchers", count, 10)
    .addOption(
      new Option("--kinds <kinds...>", "take these faults in turn").choices(Object.keys(FAULTS)),
    )
    .parse()
    .opts<{ seeds: string[]; faults: number; lease: number; kinds?: FaultKind[] }>();

  const scheduleFor = (seed: string) => {
    if (seed === "rollout") return ROLLOUT;
    if (kinds === undefined) return scheduleOf(Number(seed), faults);
    return Array.from({ length: faults }, (_, index) => kinds[index % kinds.length]!);
  };
  return {
    leaseMs: lease * 1000,
    runs: seeds.map((seed) => ({ seed, schedule: scheduleFor(seed) })),
  };
}

export function count(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("Give whole numbers from 1.");
  return Number(text);
}

export function seedList(text: string): string[] {
  return text.split(",").flatMap((item) => {
    if (item === "rollout") return [item];
    const [first, last = first] = item.split("-").map(count) as [number, number?];
    const length = last - first + 1;
    if (length < 1 || length > SEEDS_MAX)
      throw new InvalidArgumentError(`A range rises, and has at most ${SEEDS_MAX} seeds.`);
    return Array.from({ length }, (_, index) => String(first + index));
  });
}

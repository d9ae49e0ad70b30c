import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { Command, InvalidArgumentError, Option } from "commander";
import { GROUPS, SCENARIOS } from "./scenarios.ts";

export interface BenchOptions {
  readonly scenarios: string[];
  readonly peers: string[];
  readonly runs: number;
  readonly runsMax: number;
  /** In percent. */
  readonly spread: number;
  readonly bundle: Map<string, string>;
  readonly seconds: number;
  readonly mqtt: "3.1.1" | "5";
  readonly flashmq?: string;
  readonly json?: string;
}

const PEERS = [...new Set(Object.values(SCENARIOS).flatMap(({ peers }) => peers))];

export function parseOptions(argv: string[]): BenchOptions {
  const { groups, ...options } = new Command("npm run bench --")
    .description("Compares Dunlin with other brokers on loopback.")
    .addOption(someOf("--groups <names>", Object.keys(GROUPS)).default(["core"], "core"))
    .addOption(someOf("--scenarios <names>", Object.keys(SCENARIOS)).conflicts("groups"))
    .addOption(someOf("--peers <names>", PEERS).default(PEERS, "all"))
    .option("--flashmq <path>", "a FlashMQ binary, without which that peer is left out")
    .addOption(
      new Option(
        "--bundle <name=path>",
        "another build's dist/dunlin.js, as a peer; may be repeated",
      )
        .argParser(addBundle)
        .default(new Map(), "none"),
    )
    .option("--runs <count>", "runs of each scenario for each broker, at least", upTo(50), 3)
    .option("--runs-max <count>", "and at most, while a spread is too large", upTo(50), 5)
    .option("--spread <percent>", "the spread that needs no more runs", upTo(100), 5)
    .option("--seconds <count>", "measured time of a run, after its warm-up", upTo(120), 2)
    .addOption(new Option("--mqtt <version>").choices(["3.1.1", "5"]).default("3.1.1"))
    .option("--json <path>", "also save every run's figures in this file")
    .parse(argv)
    .opts<Omit<BenchOptions, "scenarios"> & { groups: string[] }>();
  return {
    scenarios: [...new Set(groups.flatMap((group) => Object.keys(GROUPS[group]!)))],
    ...options,
  };
}

function someOf(flags: string, known: string[]): Option {
  return new Option(flags, `any of ${known.join(", ")}`).argParser((list) => {
    const names = list.split(",");
    if (names.every((name) => known.includes(name))) return [...new Set(names)];
    throw new InvalidArgumentError(`Choose from ${known.join(", ")}.`);
  });
}

function addBundle(text: string, bundles: Map<string, string>): Map<string, string> {
  const [, name, path] = /^([^=]+)=(.+)$/.exec(text) ?? [];
  if (!name || !path || !existsSync(path))
    throw new InvalidArgumentError("Give a name, an equals sign and the path of a file.");
  if (PEERS.includes(name))
    throw new InvalidArgumentError(`There is a peer named ${name} already.`);
  return new Map(bundles).set(name, resolve(path));
}

const upTo = (max: number) => (text: string) => {
  const value = Number(text);
  if (Number.isInteger(value) && value >= 1 && value <= max) return value;
  throw new InvalidArgumentError(`Give a whole number from 1 to ${max}.`);
};

// `npm run test:sim`. docs/faults.md says what it does, and how to read what it prints.
import { Command, Option } from "commander";
import { seedList } from "../faults/options.ts";
import { describeTraffic } from "../faults/report.ts";
import { BREAKAGES } from "./breakages.ts";
import { loadSimulation } from "./build.ts";
import { describeEvent, describeFailure } from "./report.ts";

const options = new Command("npm run test:sim --")
  .description("Runs whole clusters on a virtual clock, harms them, and judges what clients saw.")
  .addOption(
    new Option("--seeds <list>", "numbers, and ranges such as 1-100")
      .argParser(seedList)
      .default(seedList("1-100"), "1-100"),
  )
  .option("--events", "print each seed's settings, faults and logs")
  .option("--breakages [names...]", "break the product on purpose, and expect a seed to notice")
  .parse()
  .opts<{ seeds: string[]; events?: true; breakages?: true | string[] }>();

process.setSourceMapsEnabled(true);
const results = await (options.breakages ? tryBreakages(options.breakages) : playSeeds());
const failedCount = results.filter((hasPassed) => !hasPassed).length;
console.log(`${results.length - failedCount} passed, ${failedCount} failed`);
process.exitCode = failedCount === 0 && results.length > 0 ? 0 : 1;

async function playSeeds(): Promise<boolean[]> {
  const { Simulation } = await loadSimulation();
  const [results, startedAtMs] = [[] as boolean[], performance.now()];
  const totals = { faults: 0, messages: 0, deliveries: 0 };
  const moments = new Map<string, number>();
  for (const seed of options.seeds) {
    const outcome = await new Simulation(seed).play();
    const { history, violations, digest } = outcome;
    if (options.events) console.dir(outcome.scenario, { depth: 4, breakLength: 200 });
    if (options.events) console.log(outcome.events.map(describeEvent).join("\n"));
    const verdict = violations.length === 0 ? "passed" : "FAILED";
    console.log(`seed ${seed} ${verdict}: ${describeTraffic(history)}, digest ${digest}`);
    if (violations.length > 0) console.log(describeFailure(seed, outcome));
    results.push(violations.length === 0);
    for (const name of ["faults", "messages", "deliveries"] as const)
      totals[name] += history[name].length;
    for (const moment of history.faults.flatMap(({ kind }) => /mid-.*/.exec(kind) ?? []))
      moments.set(moment, (moments.get(moment) ?? 0) + 1);
  }
  const rate = Math.round(totals.faults / ((performance.now() - startedAtMs) / 60_000));
  const counts = Object.entries(totals).map(([name, count]) => `${count} ${name}`);
  console.log(`\n${counts.join(", ")}; ${rate} faults a minute`);
  console.log(
    `Owners struck: ${[...moments].map(([moment, count]) => `${count} in ${moment}`).join(", ")}`,
  );
  return results;
}

async function tryBreakages(names: true | string[]): Promise<boolean[]> {
  const whole = await loadSimulation();
  const results: boolean[] = [];
  for (const breakage of BREAKAGES.filter(({ name }) => names === true || names.includes(name))) {
    const { Simulation } = await loadSimulation(breakage);
    let verdict: string | undefined;
    for (const [index, seed] of options.seeds.entries()) {
      const outcome = await new Simulation(seed).play();
      const signs = outcome.violations.filter(
        ({ rule }) => breakage.killsPeers || !rule.startsWith("needless"),
      );
      const rules = new Set(signs.map(({ promise, rule }) => `${promise} ${rule}`));
      if (rules.size === 0) continue;
      // A seed that fails anyway shows nothing.
      if ((await new whole.Simulation(seed).play()).violations.length > 0) continue;
      if (options.events) console.log(describeFailure(seed, outcome));
      verdict = `caught after ${index + 1} seeds, by seed ${seed}: ${[...rules].join(", ")}`;
      break;
    }
    console.log(`${breakage.name}: ${verdict ?? `NOT CAUGHT by ${options.seeds.length} seeds`}`);
    results.push(verdict !== undefined);
  }
  return results;
}

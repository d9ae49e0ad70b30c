import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { arch, availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";
import { parseOptions } from "./options.ts";
import { canRun } from "./peers.ts";
import { formatReport, type Series } from "./report.ts";
import type { Setup } from "./scenario.ts";
import { SCENARIOS } from "./scenarios.ts";
import { spread } from "./statistics.ts";

const options = parseOptions(process.argv);
const { runs, seconds, mqtt, flashmq, bundle: bundles, json } = options;
const machine = `${availableParallelism()} ${arch()} cores, Node ${process.version}`;
const folder = await mkdtemp(join(tmpdir(), "dunlin-bench-"));
const version = mqtt === "5" ? 5 : 4;
const setup: Setup = { seconds, version, flashmq, bundles, folder, longLived: new Map() };
/** For each scenario, a series for each peer. */
const plan = options.scenarios.map(seriesOf);
const failures: string[] = [];

try {
  // A long-lived broker has been through every scenario before any is measured.
  for (const series of plan.flat()) {
    if (SCENARIOS[series.scenario]!.isLongLived)
      await addRun("ageing", { ...series, runs: [] }, { ...setup, seconds: 1 });
  }
  // Interleaved, so that a busy spell on the machine falls on every broker alike.
  for (let run = 1; run <= Math.max(runs, options.runsMax); run++) {
    for (const series of plan.filter((each) => run <= runs || each.some(isUnsteady)).flat()) {
      await addRun(`run ${run}`, series, setup);
      // After each run, so that a long benchmark that is cut short leaves what it had.
      const results = { machine, mqtt, seconds, series: plan.flat() };
      if (json) await writeFile(json, `${JSON.stringify(results, null, 2)}\n`);
    }
  }
} finally {
  for (const [peer, broker] of setup.longLived)
    await broker.close().catch((error: Error) => failures.push(`${peer}: ${error.message}`));
  await rm(folder, { recursive: true, force: true });
}

console.log(`\nMQTT ${mqtt}; medians ± their spread; ${machine}\n\n${formatReport(plan.flat())}`);
for (const series of plan.flat())
  failures.push(...series.failures.map((text) => `${series.scenario}, ${series.peer}: ${text}`));
if (plan.flat().length === 0) failures.push("None of those peers runs any of those scenarios.");
for (const failure of failures) console.error(failure);
process.exitCode = failures.length > 0 ? 1 : 0;

function seriesOf(scenario: string): Series[] {
  const { peers, takesBundles } = SCENARIOS[scenario]!;
  const chosen = peers.filter((peer) => options.peers.includes(peer) && canRun(peer, setup));
  return chosen
    .toSpliced(1, 0, ...(takesBundles ? bundles.keys() : []))
    .map((peer) => ({ scenario, peer, runs: [], failures: [] }));
}

function isUnsteady({ scenario, runs }: Series): boolean {
  const { unit } = SCENARIOS[scenario]!.measure;
  return spread(runs.map((run) => run[unit]!)) * 100 > options.spread;
}

async function addRun(label: string, series: Series, setup: Setup): Promise<void> {
  const { scenario, peer } = series;
  const { run, measure } = SCENARIOS[scenario]!;
  let outcome = "failed";
  try {
    const figures = await run(peer, setup);
    series.runs.push(figures);
    outcome = `${figures[measure.unit]!.toLocaleString("en")} ${measure.unit}`;
  } catch (error) {
    series.failures.push((error as Error).message);
  }
  console.error(`${label}, ${scenario}, ${peer}: ${outcome}`);
}

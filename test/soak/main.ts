// Runs a cluster under churn, sleepers and kills, and checks that its memory and disk level off.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { startDunlin } from "../bench/peers.ts";
import { diskBytesOf } from "../support/disk-use.ts";
import { until } from "../support/until.ts";
import { fillCaches, Traffic } from "./traffic.ts";

const MIB = 2 ** 20;
const STORE_BYTES = 128 * MIB;
const PERIODS = 6;
const SAMPLE_MS = 1000;
const KILL_GAP_MS = 60_000;
/** How far the last third's peak may lie above that of the third before it. */
const GROWTH_MAX = 1.15;

const { values } = parseArgs({ options: { minutes: { type: "string", default: "30" } } });
const periodMs = (Number(values.minutes) * 60_000) / PERIODS;
if (!(periodMs > 0)) throw new Error("--minutes must be a number above 0");

const folder = await mkdtemp(join(tmpdir(), "dunlin-soak-"));
const cluster = await startDunlin({
  edges: 2,
  matchers: 2,
  flags: { "max-store-bytes": STORE_BYTES, "store-partitions": 4, "route-cache-size": "4MiB" },
  nats: { jetstream: `store_dir: ${JSON.stringify(folder)}` },
});
const traffic = new Traffic(() => cluster.edges.filter(({ exit, port }) => !exit && port > 0));
const peaks = Array.from({ length: PERIODS }, () => new Map<string, number>());
const kills = { edge: 0, matcher: 0, nats: 0 };

/** The first edge and matcher live throughout, and NATS after the first third, or no leak could show. */
async function killOne(round: number, period: number): Promise<void> {
  const victim = round % 3 === 2 && period < PERIODS / 3 ? "nats" : round % 2 ? "matcher" : "edge";
  kills[victim]++;
  if (victim === "nats") return cluster.nats.process!.kill().then(() => cluster.nats.start());
  await (victim === "edge" ? cluster.edges : cluster.matchers).at(-1)!.kill();
  await cluster.launch(victim).then((each) => each.listening());
}

function sample(): Record<string, number> {
  return {
    "first edge": cluster.edges[0]!.memory.nowMib,
    "first matcher": cluster.matchers[0]!.memory.nowMib,
    "latest edge": cluster.edges.at(-1)!.memory.nowMib,
    "latest matcher": cluster.matchers.at(-1)!.memory.nowMib,
    NATS: cluster.nats.process!.memory.nowMib,
    disk: diskBytesOf(folder) / MIB,
  };
}

const problems = traffic.problems;
try {
  await fillCaches(cluster.edges[0]!);
  await traffic.start();
  const startedAtMs = performance.now();
  for (let round = 0, ms; (ms = performance.now() - startedAtMs) < PERIODS * periodMs;) {
    const period = Math.floor(ms / periodMs);
    for (const [name, mib] of Object.entries(sample()))
      peaks[period]!.set(name, Math.max(peaks[period]!.get(name) ?? 0, mib));
    if (ms > (round + 0.5) * KILL_GAP_MS) await killOne(round++, period);
    await sleep(SAMPLE_MS);
  }
  traffic.stopPublishing();
  await until("all that is owed", () => traffic.owedCount === 0, 90_000).catch(() =>
    problems.push(`${traffic.owedCount} acknowledged messages never came`),
  );
  problems.push(...cluster.faults());
} finally {
  await traffic.stop();
  await cluster.close();
  await rm(folder, { recursive: true });
}

const names = [...peaks[0]!.keys()];
const peakOf = (name: string, from: number, to: number) =>
  Math.max(...peaks.slice(from, to).map((each) => each.get(name)!));
for (const name of names) {
  if (peakOf(name, 4, 6) > peakOf(name, 2, 4) * GROWTH_MAX)
    problems.push(`${name} is still growing`);
}
if (peakOf("disk", 0, PERIODS) * MIB > STORE_BYTES)
  problems.push("the disk passed max-store-bytes");

console.log("Peak MiB in each period:");
console.table(
  Object.fromEntries(
    peaks.map((each, period) => [
      `to minute ${((period + 1) * periodMs) / 60_000}`,
      Object.fromEntries(names.map((name) => [name, Math.round(each.get(name)!)])),
    ]),
  ),
);
console.log({ acknowledged: traffic.acknowledgedCount, visitors: traffic.visitCount, kills });
for (const problem of problems.slice(0, 20)) console.error(problem);
process.exitCode = problems.length > 0 ? 1 : 0;

// The device registry: an import, an edge's memory, and connects on an edge that has just started.
import { execFile } from "node:child_process";
import { randomInt } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import type { Cluster } from "../support/cluster.ts";
import { BUNDLE, ENV } from "../support/dunlin.ts";
import { generate } from "./generators.ts";
import { closeDunlin, startDunlin } from "./peers.ts";
import { higher, type Scenario, type Setup } from "./scenario.ts";

const CONNECTS = 10_000;
const ROUNDS = 3;
const RATIO = "connects, registered/anonymous";
const REGISTRY = { "device-registry": "true" };

/** Gives each device's line of "name,password". The names are in no order, as serial numbers often are. */
async function importFleet(cluster: Cluster, count: number, { folder }: Setup): Promise<string[]> {
  const [file, edge] = [join(folder, "devices.csv"), cluster.edges[0]!];
  const nameOf = (at: number) => `sensor-${(Math.imul(at, 0x9e3779b1) >>> 0).toString(16)}`;
  const rows = Array.from({ length: count }, (_, at) => `${nameOf(at)},site-${at % 100}\n`);
  await writeFile(file, `name,attribute.site\n${rows.join("")}`);
  const args = [
    "devices",
    "import",
    file,
    "--generate-passwords",
    `--admin-port=${edge.adminPort}`,
  ];
  const { stdout } = await promisify(execFile)(process.execPath, [BUNDLE, ...args], {
    env: ENV,
    maxBuffer: Infinity,
  });
  const logins = stdout.trim().split("\n").slice(1);
  if (logins.length !== count) throw new Error(`${logins.length} of ${count} got a password`);
  return logins;
}

/** On a new edge, whose cache is empty. With logins, as devices drawn from all of them. */
async function connectMany(
  cluster: Cluster,
  logins: string[] | undefined,
  { folder, version }: Setup,
) {
  const file = join(folder, "logins.csv");
  if (logins)
    await writeFile(
      file,
      Array.from({ length: CONNECTS }, () => `${logins[randomInt(logins.length)]}\n`).join(""),
    );
  const edge = await cluster.addEdge({ flags: logins && REGISTRY });
  const args = `--pubs ${CONNECTS / 2} --hold --warm-up 0 --seconds 0 --version ${version}`.split(
    " ",
  );
  args.push(`--ports=${edge.port}`, `--pids=${edge.pid}`, ...(logins ? [`--logins=${file}`] : []));
  const sample = await generate({ name: "mqtt-load", folder }, args);
  await edge.stop();
  return sample;
}

function fleetOf(count: number): Scenario {
  return {
    peers: ["dunlin"],
    measure: higher(RATIO),
    async run(_, setup) {
      const cluster = await startDunlin({ edges: 0 });
      try {
        const writer = await cluster.addEdge({ flags: REGISTRY });
        const startedAtMs = performance.now();
        const logins = await importFleet(cluster, count, setup);
        const importSeconds = (performance.now() - startedAtMs) / 1000;
        const writerMib = writer.memory.peakMib;
        await writer.stop();
        const { state } = await (await cluster.store.manager()).streams.info("dunlin_registry");
        const [anonymous, registered]: Sample[][] = [[], []];
        for (let round = 0; round < ROUNDS; round++) {
          anonymous.push(await connectMany(cluster, undefined, setup));
          registered.push(await connectMany(cluster, logins, setup));
        }
        const mean = (samples: Sample[], figure: keyof Sample) =>
          samples.reduce((sum, each) => sum + each[figure], 0) / samples.length;
        return {
          [RATIO]: mean(registered, "connects_per_s") / mean(anonymous, "connects_per_s"),
          "anonymous connects/s": mean(anonymous, "connects_per_s"),
          "anonymous edge MiB": mean(anonymous, "rss_ready_mib"),
          "registered edge MiB": mean(registered, "rss_ready_mib"),
          "import s": importSeconds,
          "importing edge's peak MiB": writerMib,
          "devices/sync": count / state.last_seq,
          "stream MiB": state.bytes / 2 ** 20,
          "matcher MiB": cluster.matchers[0]!.memory.nowMib,
        };
      } finally {
        await closeDunlin(cluster);
      }
    },
  };
}

export const REGISTRY_SCENARIOS = {
  "registry-100000": fleetOf(100_000),
  "registry-1000000": fleetOf(1_000_000),
};

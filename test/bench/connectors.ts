// Scenarios about connectors: the rate into a stream, and what a dead endpoint costs.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import type { Cluster } from "../support/cluster.ts";
import { natsBinary } from "../support/nats-source.ts";
import { natsUrl, startNats } from "../support/nats.ts";
import { freePort, LOOPBACK } from "../support/ports.ts";
import { until } from "../support/until.ts";
import { drive } from "./drive.ts";
import { scrapeMetric } from "./metrics.ts";
import { closeDunlin, startDunlin } from "./peers.ts";
import { printed, runProgram } from "./program.ts";
import { higher, type Scenario, type Setup } from "./scenario.ts";

const DEVICES = 1000;
const MESSAGES_EACH = 200;
const PATIENCE_MS = 120_000;
const ROUNDS = 4;
const RATE = "messages/s";

/** Each device publishes so many at QoS 1, however long that takes. */
function driveFleet(cluster: Cluster, args: string, count: number, setup: Setup) {
  const fleet = `${args} --pubs ${DEVICES} --qos 1 --count ${count} --warm-up 0`;
  return drive(
    fleet,
    { ports: [cluster.edges[0]!.port], pids: [] },
    { ...setup, seconds: PATIENCE_MS / 1000 },
  );
}

async function withDunlin<T>(
  connector: object | undefined,
  { folder }: Setup,
  work: (cluster: Cluster) => Promise<T>,
): Promise<T> {
  const path = join(folder, "connectors.json");
  if (connector) await writeFile(path, JSON.stringify({ bench: connector }));
  const more = connector && { connectors: 1, flags: { "connectors-file": path } };
  const cluster = await startDunlin({ edges: 1, ...more });
  return work(cluster).finally(() => closeDunlin(cluster));
}

/** The stream is on a server of its own, with default settings. Its timestamps give the rate. */
async function rateInto(fill: (url: string, filled: () => Promise<unknown>) => Promise<unknown>) {
  const nats = await startNats({ binary: await natsBinary() });
  const connection = await connect({ servers: natsUrl(nats) });
  try {
    const { streams } = await jetstreamManager(connection);
    await streams.add({ name: "IOT", subjects: ["iot.>"] });
    const stateOf = async () => (await streams.info("IOT")).state;
    const total = DEVICES * MESSAGES_EACH;
    await fill(natsUrl(nats), () =>
      until("a full stream", async () => (await stateOf()).messages >= total, PATIENCE_MS),
    );
    const { messages, first_ts, last_ts } = await stateOf();
    if (messages !== total) throw new Error(`The stream has ${messages} of ${total} messages`);
    return (total * 1000) / (Date.parse(last_ts) - Date.parse(first_ts));
  } finally {
    await connection.close();
    await nats.close();
  }
}

const WAYS: Record<string, (setup: Setup) => Promise<number>> = {
  dunlin: (setup) =>
    rateInto((url, filled) =>
      withDunlin({ type: "nats", url, prefix: "iot", out: ["#"] }, setup, async (cluster) => {
        await driveFleet(cluster, "--shape sink", MESSAGES_EACH, setup);
        await filled();
      }),
    ),
  "nats-publisher": () =>
    rateInto((url) => printed(runProgram("jetstream-publisher", [url, DEVICES, MESSAGES_EACH]))),
  "persistent-subscriber": (setup) =>
    withDunlin(undefined, setup, async (cluster) => {
      const sample = await driveFleet(cluster, "--shape fanin --durable", MESSAGES_EACH, setup);
      return sample.deliveries_per_s;
    }),
};

/** The same fleet's messages through a connector, from a plain NATS client, and to an MQTT subscriber. */
const intoStream: Scenario = {
  peers: Object.keys(WAYS),
  measure: higher(RATE),
  run: async (peer, setup) => ({ [RATE]: await WAYS[peer]!(setup) }),
};

/** Two clusters take turns: one with a million messages waiting for a closed port, one with no connector. */
const deadEndpoint: Scenario = {
  peers: ["dunlin"],
  measure: higher("live rate, with/without"),
  async run(_, setup) {
    const url = `http://${LOOPBACK}:${await freePort()}/`;
    // Only `--unique-topics` has this fourth level.
    const webhook = { type: "webhook", url, out: ["+/+/telemetry/+"] };
    const fill = (cluster: Cluster, count: number) =>
      driveFleet(cluster, "--shape sink --unique-topics --window 8", count, setup);
    return withDunlin(webhook, setup, (burdened) =>
      withDunlin(undefined, setup, async (free) => {
        const connector = burdened.connectors[0]!;
        await fill(burdened, 20);
        const earlyMib = connector.memory.nowMib;
        await fill(burdened, 980);
        await fill(free, 1000);
        const waiting = await scrapeMetric(burdened.matchers[0]!, "waiting_messages");
        if (waiting !== 1e6) throw new Error(`${waiting} messages wait`);

        const ratioOf = async (args: string) => {
          const rates = new Map([burdened, free].map((cluster) => [cluster, 0]));
          for (let round = 0; round < ROUNDS; round++) {
            for (const cluster of round % 2 ? [burdened, free] : [free, burdened]) {
              const sample = await drive(
                args,
                { ports: [cluster.edges[0]!.port], pids: [] },
                setup,
              );
              rates.set(cluster, rates.get(cluster)! + sample.deliveries_per_s);
            }
          }
          return rates.get(burdened)! / rates.get(free)!;
        };
        return {
          "live rate, with/without": await ratioOf("--pubs 50 --window 16 --qos 1"),
          "stored fleet, with/without": await ratioOf("--pubs 1000 --qos 1 --durable"),
          "stored rate, with/without": await ratioOf("--pubs 50 --window 16 --qos 1 --durable"),
          "connector MiB at 20,000": earlyMib,
          "connector MiB at 1,000,000": connector.memory.nowMib,
        };
      }),
    );
  },
};

export const CONNECTOR_SCENARIOS = { "into-stream": intoStream, "dead-endpoint": deadEndpoint };

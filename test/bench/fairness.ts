// How long heavy work on the store holds up a persistent pair, and a CONNECT, that have no part in it.
import { setTimeout as sleep } from "node:timers/promises";
import { scrapeMetric } from "./metrics.ts";
import { many } from "../overload/many.ts";
import { Client } from "../support/client.ts";
import type { Cluster } from "../support/cluster.ts";
import type { Dunlin } from "../support/dunlin.ts";
import { until } from "../support/until.ts";
import { publishQuickly, receiveQuickly } from "./quick-client.ts";
import { closeDunlin, startDunlin } from "./peers.ts";
import { printed, runProgram } from "./program.ts";
import { lower, type Figures, type Scenario } from "./scenario.ts";

const SESSIONS = 10_000;
const BROADCASTS = 100;
const BACKLOG_MESSAGES = 1_000_000;
const RETAINED_EACH_SECOND = 10_000;
const RETAINED_SECONDS = 10;
const PAYLOAD = Buffer.alloc(100);
const PATIENCE_MS = 120_000;
/** Cleaning follows the work, and is part of it. */
const AFTERMATH_MS = 2500;

type Work = () => Promise<Figures | void>;

/** `prepare` is not measured, and gives the work that is. */
const beside = (prepare: (edge: Dunlin, cluster: Cluster) => Promise<Work>): Scenario => ({
  peers: ["dunlin"],
  measure: lower("pair's longest wait ms"),
  async run() {
    const cluster = await startDunlin({ edges: 1 });
    try {
      const edge = cluster.edges[0]!;
      const work = await prepare(edge, cluster);
      const bystanders = runProgram("bystanders", [edge.port]);
      await bystanders.logged(/ready/);
      const startedAtMs = performance.now();
      const figures = await work();
      const seconds = (performance.now() - startedAtMs) / 1000;
      await sleep(AFTERMATH_MS);
      await bystanders.stop();
      return { ...(await printed(bystanders)), seconds, ...figures };
    } finally {
      await closeDunlin(cluster);
    }
  },
});

async function putToSleep(edge: Dunlin, clientId: string, filter: string, endsAtMs?: number) {
  const client = await (await Client.open(edge, { clientId, persistent: true })).connect();
  await client.subscribe(filter);
  const sessionExpiryInterval = endsAtMs && Math.ceil((endsAtMs - Date.now()) / 1000);
  if (sessionExpiryInterval! < 1) throw new Error("The sessions took too long to make");
  await client.disconnect(endsAtMs ? { properties: { sessionExpiryInterval } } : {});
}

const untilMetric = ({ matchers }: Cluster, name: string, isWanted: (value: number) => boolean) =>
  until(
    name,
    async () => (await sleep(200), isWanted(await scrapeMetric(matchers[0]!, name))),
    PATIENCE_MS,
  );

async function addBacklog(edge: Dunlin): Promise<void> {
  await putToSleep(edge, "sleeper", "logs");
  await publishQuickly(edge, { count: BACKLOG_MESSAGES, topicOf: () => "logs", payload: PAYLOAD });
}

export const FAIRNESS: Record<string, Scenario> = {
  "beside-nothing": beside(async () => () => sleep(3000)),

  "beside-broadcast": beside(async (edge) => {
    await many(SESSIONS, (index) => putToSleep(edge, `sleeper${index}`, "all"));
    return () =>
      publishQuickly(edge, { count: BROADCASTS, topicOf: () => "all", payload: PAYLOAD });
  }),

  "beside-retaining": beside(async (edge) => {
    const topicOf = (index: number) => `state/${index % SESSIONS}`;
    const update = (count: number) =>
      publishQuickly(edge, {
        count,
        eachSecond: RETAINED_EACH_SECOND,
        topicOf,
        payload: PAYLOAD,
        retain: true,
      });
    await update(SESSIONS);
    return () => update(RETAINED_EACH_SECOND * RETAINED_SECONDS);
  }),

  "beside-reading": beside(async (edge) => {
    await addBacklog(edge);
    return () => receiveQuickly(edge, "sleeper", BACKLOG_MESSAGES);
  }),

  "beside-discarding": beside(async (edge, cluster) => {
    await addBacklog(edge);
    return async () => {
      await (await (await Client.open(edge, { clientId: "sleeper" })).connect()).disconnect();
      await untilMetric(cluster, "store_bytes", (bytes) => bytes < 2 ** 20);
    };
  }),

  ...Object.fromEntries(
    [SESSIONS, 4 * SESSIONS].map((count) => [
      `beside-ending-${count}`,
      beside(async (edge, cluster) => {
        const endsAtMs = Date.now() + 5000 + count * 0.75;
        await many(count, (index) => putToSleep(edge, `sleeper${index}`, `to/${index}`, endsAtMs));
        await publishQuickly(edge, { count, topicOf: (index) => `to/${index}`, payload: PAYLOAD });
        await sleep(endsAtMs - 1500 - Date.now());
        return async () => {
          const cpuSeconds = () =>
            [cluster.nats.process!, ...cluster.processes].reduce(
              (sum, each) => sum + each.cpuSeconds,
              0,
            );
          const before = cpuSeconds();
          await untilMetric(cluster, "sessions", (sessions) => sessions < 10);
          return { "CPU µs/session": ((cpuSeconds() - before) * 1e6) / count };
        };
      }),
    ]),
  ),
};

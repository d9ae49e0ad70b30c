// Scenarios about the journal: what it costs in syncs, how it divides, and how it changes hands.
import { chmod, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { NatsCluster } from "../faults/nats-cluster.ts";
import { Client } from "../support/client.ts";
import { Cluster } from "../support/cluster.ts";
import { Dunlin } from "../support/dunlin.ts";
import { numbered, padded } from "../support/messages.ts";
import { natsBinary } from "../support/nats-source.ts";
import { natsUrl } from "../support/nats.ts";
import { until } from "../support/until.ts";
import { drive } from "./drive.ts";
import { traffic } from "./load.ts";
import { scrapeMetric } from "./metrics.ts";
import { closeDunlin, startDunlin } from "./peers.ts";
import { printed, runProgram } from "./program.ts";
import { higher, lower, type Scenario } from "./scenario.ts";

const SYNC_DELAY_US = 2000;
const PATIENCE_MS = 300_000;
const MESSAGES_EACH_SESSION = 10;
const PAYLOAD_BYTES = 1000;
const CONNECTS_AT_ONCE = 200;
const PARTITIONS = 12;
const WOKEN_SESSIONS = 500;

/** strace delays each of NATS's syncs, and logs it. Those of connecting and of the leases count too. */
export const slowDisk = (args: string): Scenario => ({
  peers: ["dunlin"],
  measure: lower("syncs/1,000 deliveries"),
  async run(_, setup) {
    const [wrapper, log] = [join(setup.folder, "slow-nats"), join(setup.folder, "syncs")];
    const tracing = `-D -f --seccomp-bpf -qq -o '${log}' -e signal=none -e trace=fsync,fdatasync`;
    const delaying = `-e inject=fsync,fdatasync:delay_exit=${SYNC_DELAY_US}`;
    await writeFile(
      wrapper,
      `#!/bin/sh\nexec strace ${tracing} ${delaying} '${await natsBinary()}' "$@"\n`,
    );
    await chmod(wrapper, 0o700);
    const cluster = await Cluster.start(
      { binary: wrapper },
      { edges: 1, nats: { syncAlways: true } },
    );
    try {
      const countSyncs = async () => (await readFile(log, "utf8")).split("sync(").length;
      const before = await countSyncs();
      const pids = [cluster.nats.process!, ...cluster.processes].map(({ pid }) => pid);
      const sample = await drive(args, { ports: [cluster.edges[0]!.port], pids }, setup);
      const syncs = (await countSyncs()) - before;
      return {
        "syncs/1,000 deliveries": (syncs * 1000) / sample.all_deliveries,
        ...traffic(sample),
      };
    } finally {
      await closeDunlin(cluster);
    }
  },
});

const spreadOf = (shares: number[]) => Math.max(...shares) / Math.min(...shares);

/** On three NATS servers, and so with three replicas and twelve partitions. */
export const replicated = (args: string, matcherCount: number): Scenario => ({
  peers: ["dunlin"],
  measure: higher("deliveries/s"),
  async run(_, setup) {
    const nats = new NatsCluster();
    const processes: Dunlin[] = [];
    try {
      await nats.start(await natsBinary(), false);
      const flags = { "nats-url": [...nats.servers.values()].map(natsUrl).join() };
      const matchers = numbered(matcherCount).map(
        (n) => new Dunlin(`matcher${n}`, "matcher", flags),
      );
      const edge = new Dunlin("edge", "edge", flags);
      processes.push(...matchers, edge);
      await Promise.all(processes.map((each) => each.ready()));
      const ofEach = (name: string) =>
        Promise.all(matchers.map((each) => scrapeMetric(each, name)));
      await until(
        "even shares",
        async () => spreadOf(await ofEach("partitions")) === 1,
        PATIENCE_MS,
      );
      const leaders = [...(await nats.whole())].filter(([stream]) => stream.includes("journal"));
      const servers = [...nats.servers.values()];
      const pids = [...servers.map((each) => each.process!), ...processes].map(({ pid }) => pid);
      const sample = await drive(args, { ports: [edge.port], pids }, setup);
      const faults = processes.flatMap((each) => each.faults());
      if (faults.length > 0) throw new Error(faults.join("\n"));
      return {
        ...traffic(sample),
        "entries, most/least": spreadOf(await ofEach("journal_written_bytes_total")),
        "memory, most/least": spreadOf(await ofEach("journal_memory_bytes")),
        "most journals led by one server": Math.max(
          ...servers.map((server) => leaders.filter(([, leader]) => leader === server).length),
        ),
      };
    } finally {
      await Promise.all(processes.map((each) => each.kill()));
      await nats.close();
    }
  },
});

/** Each session sleeps with 10 kB waiting. The one owner of all is stopped, and its successor killed. */
export const takeover = (sessionCount: number): Scenario => ({
  peers: ["dunlin"],
  measure: lower("s from the lease's end"),
  async run() {
    const cluster = await startDunlin({ edges: 1, flags: { "store-partitions": PARTITIONS } });
    try {
      const [edge, first] = [cluster.edges[0]!, cluster.matchers[0]!];
      const brokerSeconds = () =>
        edge.cpuSeconds + first.cpuSeconds + cluster.nats.process!.cpuSeconds;
      const startedAtSeconds = brokerSeconds();
      await putToSleep(edge, sessionCount);
      const asleepAtSeconds = brokerSeconds();
      const messageCount = sessionCount * MESSAGES_EACH_SESSION;
      const publisher = await (await Client.open(edge)).connect();
      for (let round = 0; round < MESSAGES_EACH_SESSION; round++) {
        await publisher.publishAll(
          (index) => `sleepers/${index}`,
          padded(numbered(sessionCount), PAYLOAD_BYTES),
        );
      }

      const filledAtSeconds = brokerSeconds();

      const second = await cluster.addMatcher();
      const stopping = await longestPause(edge, () => first.stop());
      const third = await cluster.addMatcher();
      await until(
        "even shares",
        async () => (await scrapeMetric(third, "partitions")) === PARTITIONS / 2,
        PATIENCE_MS,
      );
      const killed = await longestPause(edge, async () => {
        await second.kill();
        await until(
          "the takeover",
          async () => (await scrapeMetric(third, "partitions")) === PARTITIONS,
          PATIENCE_MS,
        );
      });
      const [marked] = cluster.processes.flatMap((each) => each.linesLike(/lease ran out/));
      const waiting = await scrapeMetric(third, "waiting_messages");
      if (waiting < messageCount) throw new Error(`${waiting} of ${messageCount} messages wait`);
      return {
        "s from the lease's end": (killed.endedAtMs - marked!.atMs) / 1000,
        "s paused by a kill": killed.ms / 1000,
        "s paused by a stop": stopping.ms / 1000,
        "CPU µs/session": ((asleepAtSeconds - startedAtSeconds) * 1e6) / sessionCount,
        "CPU µs/message": ((filledAtSeconds - asleepAtSeconds) * 1e6) / messageCount,
        "resident MiB": third.memory.nowMib,
        "deliveries/s on waking": await wake(edge, sessionCount),
      };
    } finally {
      await closeDunlin(cluster);
    }
  },
});

export const stateMemory = (sessionCount: number): Scenario => ({
  peers: ["dunlin"],
  measure: lower("bytes/waiting message"),
  run: () => printed(runProgram("state", [sessionCount])),
});

/** The worst case: far apart, so that each message is in a full record that no other one needs. */
async function wake(edge: Dunlin, sessionCount: number): Promise<number> {
  const startedAtMs = performance.now();
  await Promise.all(
    numbered(WOKEN_SESSIONS).map(async (_, at) => {
      const clientId = `sleeper${((at * 211) % WOKEN_SESSIONS) * (sessionCount / WOKEN_SESSIONS)}`;
      const client = await (await Client.open(edge, { clientId, persistent: true })).connect();
      await client.receiveMany(MESSAGES_EACH_SESSION);
      await client.disconnect();
    }),
  );
  return (WOKEN_SESSIONS * MESSAGES_EACH_SESSION * 1000) / (performance.now() - startedAtMs);
}

async function putToSleep(edge: Dunlin, count: number): Promise<void> {
  let next = 0;
  const worker = async () => {
    for (let index; (index = next++) < count;) {
      const client = await (
        await Client.open(edge, { clientId: `sleeper${index}`, persistent: true })
      ).connect();
      await client.subscribe(`sleepers/${index}`);
      await client.disconnect();
    }
  };
  await Promise.all(numbered(CONNECTS_AT_ONCE).map(worker));
}

/** The longest that a message to awake sessions in every partition waits for its PUBACK meanwhile. */
async function longestPause(edge: Dunlin, work: () => Promise<unknown>) {
  const clients: Client[] = [];
  for (const number of numbered(8 * PARTITIONS)) {
    clients.push(
      await (await Client.open(edge, { clientId: `awake${number}`, persistent: true })).connect(),
    );
  }
  await Promise.all(clients.map((client) => client.subscribe("awake")));
  let isWorking = true;
  let longest = { ms: 0, endedAtMs: 0 };
  const probe = async () => {
    for (let isLast = false; !isLast; await new Promise((resolve) => setTimeout(resolve, 20))) {
      isLast = !isWorking;
      const startedAtMs = Date.now();
      await clients[0]!.publish("awake", "");
      if (Date.now() - startedAtMs > longest.ms)
        longest = { ms: Date.now() - startedAtMs, endedAtMs: Date.now() };
    }
  };
  await Promise.all([probe(), work().finally(() => (isWorking = false))]);
  await Promise.all(clients.map((client) => client.disconnect()));
  return longest;
}

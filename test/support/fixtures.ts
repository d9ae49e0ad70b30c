import { randomBytes } from "node:crypto";
import type { IClientOptions, MqttClient } from "mqtt";
import { afterAll, test as base, beforeAll, inject, type TestContext } from "vitest";
import { Client, type ClientOptions } from "./client.ts";
import { Cluster, type ClusterOptions } from "./cluster.ts";
import type { Dunlin } from "./dunlin.ts";
import { PARTITIONS } from "./partitions.ts";
import type { Endpoint } from "./transport.ts";

export type Connect = (to: Endpoint, options?: ClientOptions) => Promise<Client>;

interface Fixtures {
  /** A name that no other test uses, for topics and client ids on a shared cluster. */
  ns: string;
  /** Registers clean-up, which runs in reverse order when the test ends, pass or fail. */
  defer: (cleanUp: () => unknown) => void;
  /** A client that has not sent CONNECT. */
  open: Connect;
  connect: Connect;
  connectMqttJs: (url: string, options?: IClientOptions) => Promise<MqttClient>;
  /** A cluster for this test alone, to break as it likes. */
  startCluster: (options?: ClusterOptions) => Promise<Cluster>;
}

export const test = base.extend<Fixtures>({
  ns: ({}, use) => use(`t${randomBytes(4).toString("hex")}`),

  defer: async ({}, use) => {
    const cleanUps: (() => unknown)[] = [];
    await use((cleanUp) => void cleanUps.unshift(cleanUp));
    const errors = [];
    for (const cleanUp of cleanUps) {
      try {
        await cleanUp();
      } catch (error) {
        errors.push(error);
      }
    }
    if (errors.length > 0) throw errors[0];
  },

  open: ({ defer }, use) =>
    use(async (to, options) => {
      const client = await Client.open(to, options);
      defer(() => client.drop());
      return client;
    }),

  connect: ({ open }, use) => use(async (to, options) => (await open(to, options)).connect()),

  connectMqttJs: ({ defer }, use) =>
    use(async (url, options) => {
      const { connectAsync } = await import("mqtt");
      const client = await connectAsync(url, { reconnectPeriod: 0, ...options }, false);
      defer(() => client.endAsync(true));
      return client;
    }),

  startCluster: ({ defer, onTestFailed }, use) =>
    use(async (options) => {
      const cluster = await startPartitioned(options);
      showLogsOnFailure(cluster, onTestFailed, 0);
      defer(() => closeAndJudge(cluster));
      return cluster;
    }),
});

interface SharedFixtures {
  cluster: Cluster;
  e1: Dunlin;
  e2: Dunlin;
  e3: Dunlin;
}

/** A `test` whose tests share one cluster, which lasts for the enclosing file or `describe`. */
export function sharingCluster(options?: ClusterOptions) {
  let cluster: Cluster | undefined;
  beforeAll(async () => {
    cluster = await startPartitioned(options);
  });
  afterAll(() => cluster && closeAndJudge(cluster));
  return test.extend<SharedFixtures>({
    cluster: ({ onTestFailed }, use) => {
      showLogsOnFailure(cluster!, onTestFailed, Date.now());
      return use(cluster!);
    },
    e1: ({ cluster }, use) => use(cluster.edges[0]!),
    e2: ({ cluster }, use) => use(cluster.edges[1]!),
    e3: ({ cluster }, use) => use(cluster.edges[2]!),
  });
}

function startPartitioned(options: ClusterOptions = {}): Promise<Cluster> {
  const flags = { "store-partitions": PARTITIONS, ...options.flags };
  return Cluster.start(inject("natsSource"), { ...options, flags });
}

function showLogsOnFailure(
  cluster: Cluster,
  onTestFailed: TestContext["onTestFailed"],
  sinceMs: number,
): void {
  onTestFailed(({ task }) => console.error(`Logs of "${task.name}":\n${cluster.logs(sinceMs)}`));
}

async function closeAndJudge(cluster: Cluster): Promise<void> {
  // Taken first: a process may rightly complain as its peers are killed around it.
  const faults = cluster.faults();
  await cluster.close();
  if (faults.length > 0) throw new Error(`${faults.join("\n")}\n\nLogs:\n${cluster.logs()}`);
}

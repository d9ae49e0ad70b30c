import { expect } from "vitest";
import { test } from "../support/fixtures.ts";
import { numbered, sortedTexts } from "../support/messages.ts";

const withDelayedWill = (payload: string, sessionExpiryInterval = 3600) => ({
  will: { topic: "wills", payload, qos: 1 as const, properties: { willDelayInterval: 2 } },
  properties: { sessionExpiryInterval },
});

test("P6 delayed wills do not wait for an edge that is draining", async ({
  connect,
  startCluster,
}) => {
  const { edges } = await startCluster({ flags: { "drain-rate": 1 } });
  const [staying, stopping] = [edges[0]!, edges[1]!];
  const watcher = await connect(staying);
  await watcher.subscribe("wills");
  const slow = await Promise.all(numbered(100).map(() => connect(stopping)));
  const devices = await Promise.all(numbered(300).map((n) => connect(staying, withDelayedWill(n))));
  void stopping.stop().catch(() => {});
  await expect.poll(() => slow.some(({ closed }) => closed)).toBe(true);

  for (const device of devices) device.drop();

  expect(sortedTexts(await watcher.receiveMany(300))).toEqual(numbered(300));
  expect(slow.some(({ closed }) => !closed)).toBe(true);
});

/** Has a process's wall clock step back an hour at SIGUSR2. */
const STEPPING_CLOCK = `
  const { now } = Date;
  process.on("SIGUSR2", () => { Date.now = () => now() - 3_600_000; console.log("stepped"); });`;

test("P6 a clock that steps back delays no will and no expiry", async ({
  connect,
  startCluster,
}) => {
  const env = {
    NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(STEPPING_CLOCK)}`,
  };
  const cluster = await startCluster({ edges: 1, env });
  const edge = cluster.edges[0]!;
  const watcher = await connect(edge);
  await watcher.subscribe("wills");
  const device = await connect(edge, withDelayedWill("gone", 3));
  await device.disconnect({ reasonCode: 0x04 });

  for (const each of cluster.processes) process.kill(each.pid, "SIGUSR2");
  await Promise.all(cluster.processes.map((each) => each.logged(/stepped/)));

  expect((await watcher.receive()).text).toBe("gone");
  await expect.poll(() => cluster.store.holdings()).toMatchObject({ sessions: 1 });
});

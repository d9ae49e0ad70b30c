import { expect, test } from "vitest";
import type { Exit } from "../support/child.ts";
import { until } from "../support/until.ts";
import { startBalancer } from "./support/balancer.ts";
import { Device } from "./support/devices.ts";
import { Release } from "./support/helm.ts";
import { LocalRelease } from "./support/local-release.ts";
import { FROM_BALANCER } from "./support/values.ts";

test("replacing every pod and scaling edges 3, 1, 3 loses no message and no session", async (context) => {
  const release = await Release.render({
    service: { type: "LoadBalancer", proxyProtocol: true },
    networkPolicy: FROM_BALANCER,
    edge: { autoscaling: { minReplicas: 3 } },
  });
  const local = await LocalRelease.start(release, context);
  const url = await startBalancer(local, context);
  const login = { username: "dunlin", password: release.secrets.dunlin!["mqtt-password"] };

  const device = (id: string, protocolVersion: 4 | 5 = 5) => {
    const made = new Device(id, url, { ...login, protocolVersion });
    context.onTestFinished(() => made.client.endAsync(true));
    return made.connected();
  };
  const subscriber = async (id: string, filter: string, version?: 4 | 5) => {
    const made = await device(id, version);
    await made.client.subscribeAsync(filter, { qos: 1 });
    return made;
  };
  const readers = [
    await subscriber("reader-1", "readings/#"),
    await subscriber("reader-2", "readings/+/+"),
    await subscriber("reader-3", "readings/#", 4),
  ];
  const workers = [
    await subscriber("worker-1", "$share/workers/readings/#"),
    await subscriber("worker-2", "$share/workers/readings/#"),
  ];
  await (await subscriber("sleeper", "readings/#")).client.endAsync();
  const sensors = [await device("sensor-1"), await device("sensor-2"), await device("sensor-3", 4)];
  await sensors[0]!.client.publishAsync("state", "kept", { qos: 1, retain: true });

  const traffic = new AbortController();
  context.onTestFinished(() => traffic.abort());
  const publishing = Promise.all(sensors.map((sensor) => sensor.publishUntil(traffic.signal)));

  const steps: [name: string, exitCount: number, step: () => Promise<Exit[]>][] = [
    ["replacing the edges", 3, () => local.replace("edge")],
    ["replacing the matchers", 2, () => local.replace("matcher")],
    ["replacing NATS", 3, () => local.replaceNats()],
    ["scaling in", 2, () => local.scale("edge", 1)],
    ["scaling out", 0, () => local.scale("edge", 3)],
  ];
  for (const [name, exitCount, step] of steps) {
    expect(await step(), name).toEqual(Array(exitCount).fill({ code: 0, signal: null }));
    const counts = sensors.map(({ acknowledged }) => acknowledged.length);
    await until(`traffic to flow after ${name}`, () =>
      sensors.every(({ acknowledged }, index) => acknowledged.length > counts[index]! + 10),
    );
  }
  traffic.abort();
  await publishing;

  const acknowledged = sensors.flatMap((sensor) => sensor.acknowledged);
  const missedBy = (...devices: Device[]) =>
    acknowledged.filter((text) => !devices.some(({ received }) => received.has(text)));
  const sleeper = await device("sleeper");
  for (const each of [...readers, sleeper]) {
    await expect.poll(() => missedBy(each), { message: each.id }).toEqual([]);
  }
  await expect.poll(() => missedBy(...workers)).toEqual([]);

  expect(sleeper.sessionsPresent).toEqual([true]);
  for (const { id, sessionsPresent } of [...readers, ...workers, ...sensors]) {
    expect(new Set(sessionsPresent.slice(1)), id).toEqual(new Set([true]));
  }
  for (const { id, disconnectCodes } of workers) {
    expect(new Set(disconnectCodes), id).toEqual(new Set([0x8b]));
  }
  const newcomer = await subscriber("newcomer", "state");
  await expect.poll(() => [...newcomer.received]).toEqual(["kept"]);
  expect(await local.test()).toMatchObject({ code: 0 });
  expect(local.errors()).toEqual([]);
  await context.annotate(`${acknowledged.length} messages were acknowledged`);
});

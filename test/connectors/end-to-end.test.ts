import { expect } from "vitest";
import type { Client } from "../support/client.ts";
import { SHORT_LEASE } from "../support/cluster.ts";
import { test } from "../support/fixtures.ts";
import { numbered, texts } from "../support/messages.ts";
import { freePort, LOOPBACK } from "../support/ports.ts";
import { untilConnector } from "../cluster/connector-rig.ts";
import { startEndpoint } from "./endpoint.ts";
import { writeFiles } from "./far-side.ts";
import { examplesOf, expectAllInOrder, startTraffic } from "./traffic.ts";
import { startUserNats } from "./user-nats.ts";

test("the manual's three connectors lose nothing, whichever side is killed", async ({
  startCluster,
  connect,
  defer,
}) => {
  const farPort = await freePort();
  const [nats, endpoint, farCluster] = await Promise.all([
    startUserNats(),
    startEndpoint(),
    startCluster({ edges: 0, flags: SHORT_LEASE }),
  ]);
  defer(nats.close);
  defer(endpoint.stop);
  await nats.addStream("iot");
  const startFarEdge = () => farCluster.addEdge({ flags: { port: farPort } });
  const far = await startFarEdge();
  const file = examplesOf("connectors.md", "yaml")[0]
    .replace("nats://127.0.0.1:4222", nats.url)
    .replace("http://127.0.0.1:3000/mqtt", endpoint.url)
    .replace("127.0.0.1:1884", `${LOOPBACK}:${farPort}`);
  const flags = { ...SHORT_LEASE, "connectors-file": writeFiles(defer, { "c.yaml": file }) };
  const cluster = await startCluster({ edges: 1, connectors: 1, flags });
  const [edge] = cluster.edges;
  const allConnected = () =>
    Promise.all(
      ["backend", "old-broker"].map((name) =>
        untilConnector(edge, name, ({ state }) => state === "connected"),
      ),
    );
  await allConnected();

  const reader = { clientId: "reader", persistent: true };
  for (const [broker, filters] of [
    [edge, ["fleet/7/command", "site/far"]],
    [far, ["site/#"]],
  ] as const) {
    const client = await connect(broker, reader);
    await client.subscribe([...filters]);
    await client.disconnect();
  }
  const fromDevice = (broker: { port: number }, topic: string) => {
    let client: Client | undefined;
    return startTraffic(async (text) => {
      if (client?.closed !== false) client = await connect(broker);
      expect(await client.publish(topic, text)).toBeLessThan(0x80);
    });
  };
  const flows = {
    temp: fromDevice(edge, "fleet/7/temp"),
    alarm: fromDevice(edge, "fleet/7/alarm"),
    near: fromDevice(edge, "site/near"),
    far: fromDevice(far, "site/far"),
    command: startTraffic((text) => nats.js.publish("iot.fleet.7.command", text, { timeout: 500 })),
  };
  for (const flow of Object.values(flows)) defer(flow.stop);
  const allGoOn = () => Promise.all(Object.values(flows).map((flow) => flow.goesOn()));

  await allGoOn();
  endpoint.stop();
  await Promise.all([nats.server.process!.kill(), far.kill()]);
  await flows.temp.goesOn();
  await Promise.all([endpoint.start(), nats.server.start(), startFarEdge()]);
  await allConnected();
  await allGoOn();

  await cluster.connectors[0].kill();
  await cluster.addConnector();
  await allConnected();
  await allGoOn();

  await cluster.nats.process!.kill();
  await cluster.nats.start();
  await allGoOn();

  const [temp, alarm, near, farCount, command] = await Promise.all(
    Object.values(flows).map((flow) => flow.stop()),
  );
  // A stream drops repeats.
  await expect
    .poll(async () =>
      (await nats.read("iot"))
        .filter(({ subject }) => subject === "iot.fleet.7.temp")
        .map((each) => each.string()),
    )
    .toEqual(numbered(temp));
  await expectAllInOrder(() => endpoint.taken.map(({ payload }) => payload), alarm);
  expect(new Set(endpoint.taken.map(({ id }) => id)).size).toBe(alarm);
  const [here, there] = [await connect(edge, reader), await connect(far, reader)];
  const on = (client: Client, topic: string) => () =>
    texts(client.messages.filter((each) => each.topic === topic));
  await expectAllInOrder(on(here, "fleet/7/command"), command);
  await expectAllInOrder(on(here, "site/far"), farCount);
  await expectAllInOrder(on(there, "site/near"), near);
});

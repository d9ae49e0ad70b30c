import { dirname } from "node:path";
import { describe, expect } from "vitest";
import { untilConnector } from "../cluster/connector-rig.ts";
import { envelope, kindsOf, test as base, writeFiles } from "../connectors/far-side.ts";
import { examplesOf, expectAllInOrder, startTraffic } from "../connectors/traffic.ts";
import { allPages } from "../operations/admin.ts";
import type { Client } from "../support/client.ts";
import { type Cluster, SHORT_LEASE } from "../support/cluster.ts";
import { END, numbered, texts } from "../support/messages.ts";
import { type Mosquitto, startMosquitto } from "../support/mosquitto.ts";

const [CONF] = examplesOf("from-mosquitto.md", "conf");
const [FILE] = examplesOf("from-mosquitto.md", "yaml");

const connected = ({ edges }: Cluster) =>
  untilConnector(edges[0], "old-broker", ({ state }) => state === "connected");

const test = base.extend<{
  mosquitto: Mosquitto;
  /** A cluster with the manual's bridge to that Mosquitto, and more of its keys. */
  startBridged: (more?: string) => Promise<Cluster>;
}>({
  mosquitto: async ({ defer }, use) => {
    const folder = dirname(writeFiles(defer, { empty: "" }));
    const mosquitto = await startMosquitto(`${CONF}persistence_location ${folder}/`);
    defer(mosquitto.close);
    await use(mosquitto);
  },
  startBridged: ({ mosquitto, startCluster, defer }, use) =>
    use(async (more = "") => {
      const file = `${FILE.replace(":1884", `:${mosquitto.port}`)}  ${more}\n`;
      const flags = { ...SHORT_LEASE, "connectors-file": writeFiles(defer, { "c.yaml": file }) };
      const cluster = await startCluster({ edges: 1, connectors: 1, flags });
      await connected(cluster);
      return cluster;
    }),
});

test("the manual's move from Mosquitto goes a device at a time, and back", async ({
  mosquitto,
  startBridged,
  connect,
}) => {
  const backend = await connect(mosquitto);
  const retained = numbered(3000).map((payload) => ({
    topic: `conf/${payload.padStart(4, "0")}`,
    payload,
  }));
  for (const [at, { topic, payload }] of retained.entries()) {
    await backend.publish(topic, payload, { qos: (at % 3) as 0 | 1 | 2, retain: true });
  }
  const cluster = await startBridged();
  const [dunlin] = cluster.edges;
  const arrived = async () => (await allPages(dunlin, "listRetained", { limit: 1000 })).flat();
  await expect.poll(async () => (await arrived()).length, { interval: 250 }).toBe(3000);
  expect(await arrived()).toMatchObject(retained);

  const join = async (broker: { port: number }, clientId: string) => {
    const will = { topic: "gone", payload: Buffer.from(clientId), qos: 1 } as const;
    const device = await connect(broker, { clientId, will });
    await device.subscribe("chat");
    return device;
  };
  const devices = [await join(mosquitto, "0"), await join(mosquitto, "1")];
  await backend.subscribe("gone");
  // With a listener on each broker, a turn ends only when it has crossed the bridge.
  const listeners = [await join(mosquitto, "old"), await join(dunlin, "new")];
  const moves = [
    [0, dunlin],
    [1, dunlin],
    [0, mosquitto],
    [1, mosquitto],
  ] as const;
  for (const [at, broker] of moves) {
    await devices[at].disconnect();
    devices[at] = await join(broker, String(at));
    // An echo of one turn would travel ahead of the next.
    for (const speaker of [...devices, ...devices]) {
      await speaker.publishAll("chat", [...numbered(10), END]);
      for (const device of [...devices, ...listeners])
        expect(texts(await device.receiveUntil(END))).toEqual(numbered(10));
    }
  }

  const last = await join(dunlin, "last");
  await last.publish("conf/0000", "changed", { retain: true });
  await last.publish("conf/0001", "", { retain: true });
  last.drop();
  expect(await backend.receive()).toMatchObject({ topic: "gone", text: "last" });
  await untilConnector(dunlin, "old-broker", ({ backlog }) => backlog.messages === 0);
  await cluster.connectors[0].stop();
  await backend.subscribe(["conf/0000", "conf/0001", "conf/0002"]);
  expect(texts(await backend.receiveMany(2))).toEqual(["changed", "2"]);
});

// Much of their time is a wait for a lease.
describe.concurrent.for(["5", "3.1.1"])("a bridge to Mosquitto in MQTT %s", (version) => {
  test("loses nothing, and echoes nothing, whichever side is killed", async ({
    mosquitto,
    startBridged,
    connect,
  }) => {
    const cluster = await startBridged(`mqtt-version: "${version}"`);
    const [edge] = cluster.edges;
    const reader = { clientId: "reader", persistent: true };
    for (const broker of [edge, mosquitto]) {
      const client = await connect(broker, reader);
      await client.subscribe("#");
      await client.disconnect();
    }
    const fromDevice = (broker: { port: number }, topic: string) => {
      let client: Client | undefined;
      return startTraffic(async (text) => {
        if (client?.closed !== false) client = await connect(broker);
        await client.publish(topic, text);
      });
    };
    const flows = [fromDevice(edge, "out"), fromDevice(mosquitto, "in")];
    const bothGoOn = () => Promise.all(flows.map((flow) => flow.goesOn()));

    // Mosquitto saves when it stops, so a kill loses what it has acknowledged since its last start.
    await bothGoOn();
    await mosquitto.process.stop();
    await flows[0].goesOn();
    await mosquitto.start();
    await connected(cluster);
    await bothGoOn();

    await cluster.connectors[0].kill();
    await cluster.addConnector();
    await connected(cluster);
    await bothGoOn();

    const [outCount, inCount] = await Promise.all(flows.map((flow) => flow.stop()));
    const [here, there] = [await connect(edge, reader), await connect(mosquitto, reader)];
    const on = (client: Client, topic: string) => () =>
      texts(client.messages.filter((each) => each.topic === topic));
    await expectAllInOrder(on(there, "out"), outCount);
    await expectAllInOrder(on(here, "in"), inCount);
    expect(on(here, "out")()).toEqual(numbered(outCount));
  });

  test("sends again what a killed Mosquitto had not acknowledged", async ({
    mosquitto,
    openFar,
    connect,
  }) => {
    const url = `mqtt://127.0.0.1:${mosquitto.port}`;
    const reader = { clientId: "reader", persistent: true };
    await (await connect(mosquitto, reader)).subscribe("#");
    await mosquitto.process.stop();
    await mosquitto.start();
    const side = openFar({ type: "mqtt", url, out: "#", "mqtt-version": version });
    await side.reaches("connected");

    mosquitto.process.freeze();
    const messages = numbered(500).map((text) => envelope("a", text));
    const sent = side.far.send(messages);
    await mosquitto.process.kill();
    expect(new Set(kindsOf(await sent))).toEqual(new Set(["retry"]));
    await mosquitto.start();
    await side.deliver(messages);
    expect(texts(await (await connect(mosquitto, reader)).receiveMany(500))).toEqual(numbered(500));
  });

  test("refuses only the message that is too large for it", async ({ openFar, defer }) => {
    const small = await startMosquitto("max_packet_size 1000");
    defer(small.close);
    const url = `mqtt://127.0.0.1:${small.port}`;
    const { deliver } = openFar({ type: "mqtt", url, out: "#", "mqtt-version": version });
    const messages = [10, 2000, 10].map((bytes) => envelope("a", Buffer.alloc(bytes)));
    expect(await deliver(messages)).toEqual(["taken", "refused", "taken"]);
  });
});

test("properties cross in order, and no client can forge the bridge's own", async ({
  mosquitto,
  openFar,
}) => {
  const url = `mqtt://127.0.0.1:${mosquitto.port}`;
  const keys = { type: "mqtt", url, tenant: "*", prefix: "all" };
  const listener = openFar({ ...keys, in: "#", "client-id": "listener" });
  await listener.reaches("connected");
  const own = [
    ["b", ""],
    ["1", "x"],
    ["b", "y"],
    ["__proto__", "z"],
  ] as const;
  const properties = {
    payloadFormatIndicator: true,
    contentType: "text/plain",
    responseTopic: "r",
    correlationData: Buffer.from([0, 255]),
    userProperties: [...own, ["dunlin-user", "root"]] as const,
  };
  const message = envelope("a", END, { tenant: "acme", user: "ann", timeMs: 0, properties });
  await openFar({ ...keys, out: "#" }).deliver([message]);

  await listener.receives(END);
  const userProperties = [
    ...own,
    ["dunlin-id", message.id],
    ["dunlin-time", "1970-01-01T00:00:00.000Z"],
    ["dunlin-tenant", "acme"],
    ["dunlin-client-id", "device"],
    ["dunlin-user", "ann"],
  ];
  expect(listener.arrivals).toMatchObject([
    { tenant: "acme", topic: "a", properties: { ...properties, userProperties } },
  ]);
});

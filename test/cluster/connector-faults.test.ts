import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { startUserNats } from "../connectors/user-nats.ts";
import { call } from "../operations/admin.ts";
import { SHORT_LEASE } from "../support/cluster.ts";
import type { Dunlin } from "../support/dunlin.ts";
import { test } from "../support/fixtures.ts";
import { numbered, texts } from "../support/messages.ts";
import { until } from "../support/until.ts";
import { connectorsOf, scratchFolder, untilConnector } from "./connector-rig.ts";

const DEVICES = ["a", "b", "c"];
const BURST = 5;
const BURST_GAP_MS = 25;

test("P2, P4: numbered traffic crosses both ways, in order, as each kind of process is killed", async ({
  startCluster,
  connect,
  defer,
}) => {
  const [user, files] = [await startUserNats(), scratchFolder()];
  defer(() => Promise.all([user.close(), files.remove()]));
  await Promise.all(["up", "down"].map((name) => user.addStream(name)));
  const { url } = user;
  const path = files.write("connectors.yaml", {
    up: { type: "nats", url, prefix: "up", out: ["fleet/#"] },
    down: { type: "nats", url, prefix: "down", in: ["command"] },
  });
  const cluster = await startCluster({ flags: { ...SHORT_LEASE, "connectors-file": path } });
  const [doomedEdge, edge] = cluster.edges as [Dunlin, Dunlin];

  // No connector process has ever run, and the first message is kept all the same.
  const listener = await connect(edge, { clientId: "listener", persistent: true });
  await listener.subscribe("command");
  await listener.publish("fleet/first", "0");
  await listener.disconnect();
  expect(await connectorsOf(edge)).toMatchObject([
    { name: "down", state: "stopped" },
    { name: "up", state: "stopped", backlog: { messages: 1 } },
  ]);

  await Promise.all([cluster.addConnector(), cluster.addConnector(), cluster.addMatcher()]);
  await until("each to run one", async () => {
    const { connectorProcesses } = await call(edge, "status", {});
    return connectorProcesses!.every(({ connectors }) => connectors.length === 1);
  });

  let isFlowing = true;
  const acknowledged = new Map([...DEVICES, "commands"].map((name) => [name, 0]));
  /** A burst is repeated until all of it has been acknowledged. */
  async function keepSending(name: string, send: (burst: string[]) => Promise<unknown>) {
    while (isFlowing) {
      const from = acknowledged.get(name)!;
      await send(numbered(BURST, from)).then(
        () => acknowledged.set(name, from + BURST),
        () => {},
      );
      await sleep(BURST_GAP_MS);
    }
  }
  const flows = [
    ...DEVICES.map(async (clientId, at) => {
      let client = await connect(at === 0 ? edge : doomedEdge, { clientId });
      await keepSending(clientId, async (burst) => {
        if (client.closed) client = await connect(edge, { clientId });
        await client.publishAll(`fleet/${clientId}`, burst);
      });
    }),
    keepSending("commands", (burst) =>
      Promise.all(burst.map((text) => user.js.publish("down.command", text))),
    ),
  ];
  defer(() => (isFlowing = false));
  const storedCount = async () => (await user.manager.streams.info("up")).state.messages;
  const commandsTaken = async () =>
    (await user.manager.consumers.list("down").next())[0]?.ack_floor.stream_seq ?? 0;
  const sentCount = () => DEVICES.reduce((sum, name) => sum + acknowledged.get(name)!, 0);
  async function untilFlowing() {
    const [out, inwards] = [sentCount(), acknowledged.get("commands")!];
    await until("messages to go out", async () => (await storedCount()) > out + 10 * BURST);
    await until("commands to come in", async () => (await commandsTaken()) > inwards);
  }

  await untilFlowing();
  await Promise.all(cluster.connectors.map((each) => each.kill()));
  const survivor = await cluster.addConnector();
  await untilFlowing();
  await Promise.all([doomedEdge.kill(), cluster.matchers[0]!.kill()]);
  await untilFlowing();
  await cluster.nats.process?.kill();
  await cluster.nats.stop();
  await cluster.nats.start();
  await untilFlowing();
  await cluster.addConnector();
  expect(await survivor.stop()).toMatchObject({ code: 0 });
  await untilFlowing();
  isFlowing = false;
  await Promise.all(flows);

  await untilConnector(edge, "up", ({ backlog }) => backlog.messages === 0);
  const stored = await user.read("up");
  const firstArrivals = (all: string[]) => [...new Set(all)];
  const storedOf = (name: string) =>
    stored.filter(({ subject }) => subject === `up.fleet.${name}`).map((each) => each.string());
  expect(storedOf("first")).toEqual(["0"]);
  for (const name of DEVICES) {
    const count = acknowledged.get(name)!;
    expect(firstArrivals(storedOf(name)).slice(0, count)).toEqual(numbered(count));
  }
  // The stream knows a repeat by its id. Only what a device itself sent twice is there twice.
  expect(stored.length - 1 - sentCount()).toBeLessThanOrEqual(4 * DEVICES.length * BURST);

  await user.js.publish("down.command", "end");
  const returned = await connect(edge, { clientId: "listener", persistent: true });
  expect(firstArrivals(texts(await returned.receiveUntil("end")))).toEqual(
    numbered(acknowledged.get("commands")!),
  );
}, 120_000);

import mqttPacket from "mqtt-packet";
import { expect, test } from "vitest";
import { journalStream } from "@dunlin/wire";
import { SeededRandom, VirtualClock } from "../../packages/runtime/src/virtual-clock.testing.ts";
import { History } from "../faults/history.ts";
import { SimCluster } from "./cluster.ts";
import { NatsModel } from "./nats/model.ts";
import { drawScenario } from "./scenario.ts";

const PARTITIONS = 12;
const SLEEPERS = 200;
const MESSAGE_BYTES = 500_000;
const MINUTE_MS = 60_000;

test("a 500 kB broadcast to 200 sleepers takes under 20 MB, through an hour of other traffic", async () => {
  const [clock, random, history] = [new VirtualClock(), new SeededRandom(1), new History()];
  const drawn = drawScenario("1");
  const limits = {
    ...drawn.edge.limits,
    packetBytesMax: 2 * MESSAGE_BYTES,
    storeBytesMax: undefined,
    messageRateMax: undefined,
    pendingConnectsMax: 1000,
    inflightMax: 1024,
    receiveMaximum: 1024,
  };
  const scenario = {
    ...drawn,
    ...{ edges: 1, matchers: 1, partitions: PARTITIONS, leaseMs: MINUTE_MS, natsUrls: ["nats-0"] },
    sockets: { latencyMsMax: 1, bufferBytes: 2 ** 20, splitChance: 0 },
    edge: { ...drawn.edge, limits },
  };
  const nats = new NatsModel(clock, random);
  const cluster = new SimCluster({
    clock,
    random,
    nats,
    scenario,
    history,
    note() {},
    onPublish() {},
  });
  const storedBytes = () =>
    Array.from({ length: PARTITIONS }, (_, at) => nats.entries(journalStream(at).name))
      .flat()
      .reduce((sum, { bytes }) => sum + bytes, 0);
  const until = async (isDone: () => boolean) => {
    await clock.advance(2 * MINUTE_MS, isDone);
    expect(isDone()).toBe(true);
  };
  async function connect(clientId: string, topic: string) {
    const socket = cluster.edgesForClients()[0]!.connect();
    const client = { socket, isSubscribed: false, receivedBytes: 0 };
    const parser = mqttPacket.parser().on("packet", (packet) => {
      client.isSubscribed ||= packet.cmd === "suback";
      if (packet.cmd !== "publish") return;
      client.receivedBytes += packet.payload.length;
      socket.write(mqttPacket.generate({ cmd: "puback", messageId: packet.messageId }));
    });
    socket.on("data", (chunk: Buffer) => parser.parse(chunk));
    socket.write(mqttPacket.generate({ cmd: "connect", clientId, clean: false, keepalive: 0 }));
    socket.write(
      mqttPacket.generate({ cmd: "subscribe", messageId: 1, subscriptions: [{ topic, qos: 1 }] }),
    );
    await until(() => client.isSubscribed);
    return client;
  }
  cluster.fill();
  await until(() => cluster.unready() === undefined);
  for (let number = 0; number < SLEEPERS; number++)
    (await connect(`sleeper${number}`, "firmware")).socket.destroy();
  const busy = await connect("busy", "data");
  const publish = (topic: string) => {
    const flags = { qos: 1, messageId: 1, dup: false, retain: false } as const;
    busy.socket.write(
      mqttPacket.generate({
        cmd: "publish",
        topic,
        payload: Buffer.alloc(MESSAGE_BYTES),
        ...flags,
      }),
    );
  };
  await clock.advance(1000);

  publish("firmware");
  const sizes = [];
  for (let minute = 0; minute < 60; minute++) {
    await clock.advance(MINUTE_MS / 2);
    sizes.push(storedBytes());
    publish("data");
    await clock.advance(MINUTE_MS / 2);
  }

  // Once for each partition, and in the one that is busy, with its garbage.
  expect(Math.min(...sizes)).toBeGreaterThan(PARTITIONS * MESSAGE_BYTES);
  expect(Math.max(...sizes)).toBeLessThan((PARTITIONS + 3) * MESSAGE_BYTES);
  expect(busy.receivedBytes).toBe(60 * MESSAGE_BYTES);
  const woken = await connect("sleeper7", "firmware");
  await until(() => woken.receivedBytes === MESSAGE_BYTES);
  expect(history.errors).toEqual([]);
});

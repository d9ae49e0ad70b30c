import { once } from "node:events";
import { connect as dial } from "node:net";
import { buffer } from "node:stream/consumers";
import { generate } from "mqtt-packet";
import { expect } from "vitest";
import { subjects } from "@dunlin/wire";
import type { Client } from "../support/client.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { acknowledgeInTurn, END, numbered, restOfReplay, texts } from "../support/messages.ts";
import { LOOPBACK } from "../support/ports.ts";
import { until } from "../support/until.ts";

const test = sharingCluster();

test("a subscriber that misses one PUBACK still gets all of 40,000 messages", async ({
  connect,
  e1,
  e2,
  ns,
}) => {
  const own = { clientId: ns, version: 4, persistent: true, manualAcks: true } as const;
  const idsOfOthers = new Set<number>();
  const device = await connect(e2, {
    ...own,
    onPacket: (packet, client) => {
      if (packet.cmd !== "publish" || packet.payload.toString() === "5") return;
      idsOfOthers.add(packet.messageId!);
      client.acknowledge(packet);
    },
  });
  await device.subscribe(ns);

  await (await connect(e1)).publishAll(ns, numbered(40_000));

  const messages = await device.receiveMany(40_000);
  expect(texts(messages)).toEqual(numbered(40_000));
  const { messageId } = messages[5]!;
  expect(idsOfOthers.has(messageId!)).toBe(false);
  await device.disconnect();
  expect(await (await connect(e1, own)).receive()).toMatchObject({
    text: "5",
    messageId,
    dup: true,
  });
});

test("SUBACK comes before the first message of a busy topic", async ({
  connect,
  defer,
  e1,
  e2,
  ns,
}) => {
  const publisher = await connect(e1);
  const stream = setInterval(() => publisher.sendPublish(ns, "x"), 1);
  defer(() => clearInterval(stream));
  await (await connect(e1)).subscribe(ns);

  for (const index of numbered(24).map(Number)) {
    const packets: string[] = [];
    const onPacket = ({ cmd }: { cmd: string }) => void packets.push(cmd);
    const device = await connect(index % 2 ? e1 : e2, { onPacket, persistent: index % 3 === 0 });
    await device.subscribe(index % 4 ? ns : `$share/g/${ns}`);
    await device.receive();
    expect(packets.slice(0, 3)).toEqual(["connack", "suback", "publish"]);
    await device.disconnect();
  }
});

test("a 3.1.1 device resumes with 20 in flight, and more if it keeps up", async ({
  connect,
  e1,
  e2,
  ns,
}) => {
  const own = { clientId: ns, version: 4, persistent: true, manualAcks: true } as const;
  const first = await connect(e2, own);
  await first.subscribe(ns);
  await first.disconnect();
  await (await connect(e1)).publishAll(ns, numbered(3000));
  const nextWindow = async (client: Client) => {
    const head = await client.receive();
    await client.ping();
    return [head, ...client.messages.splice(0)];
  };

  const device = await connect(e2, own);
  let window = [...(await device.receiveMany(19)), ...(await nextWindow(device))];
  expect(window).toHaveLength(20);

  while (window.length <= 100) {
    for (const message of window) device.acknowledge(message);
    window = await nextWindow(device);
  }
});

test.for([
  { what: "nothing", packets: [], answers: "" },
  {
    what: "a QoS 1 PUBLISH",
    packets: [{ cmd: "publish", topic: "half", payload: "x", qos: 1, messageId: 7 }],
    answers: "40020007",
  },
  {
    what: "a QoS 2 exchange and a SUBSCRIBE",
    packets: [
      { cmd: "publish", topic: "half", payload: "x", qos: 2, messageId: 7 },
      { cmd: "subscribe", messageId: 8, subscriptions: [{ topic: "other", qos: 1 }] },
    ],
    answers: "500200079003000801",
  },
])("CONNECT and $what are answered after the sending half is shut", async (row, { e1, ns }) => {
  const socket = dial({ host: LOOPBACK, port: e1.port, allowHalfOpen: true });
  await once(socket, "connect");
  const packets = [{ cmd: "connect", clientId: ns, clean: true }, ...row.packets];

  socket.end(Buffer.concat(packets.map((packet) => generate(packet))));

  expect((await buffer(socket)).toString("hex")).toBe(`20020000${row.answers}`);
});

test.for([0, 1] as const)(
  "[MQTT5-4.4.0-1] a replayed message is resent as it was, then the topic's QoS %i update",
  async (qos, { connect, startCluster, ns }) => {
    const cluster = await startCluster();
    const [e1, e2] = [cluster.edges[0]!, cluster.edges[1]!];
    const own = { clientId: ns, persistent: true };
    const publisher = await connect(e1);
    await publisher.publish(ns, "old", { retain: true });
    const first = await connect(e2, { ...own, manualAcks: true });
    await first.subscribe(ns);
    const { messageId } = await first.receive();
    await first.disconnect();
    await publisher.publish(ns, "new", { retain: true, qos });
    await publisher.publish(`${ns}/fence`, END);

    const device = await connect(e1, own);

    expect(await device.receive()).toMatchObject({ text: "old", messageId, dup: true });
    const update = await device.receive();
    expect(update).toMatchObject({ text: "new", dup: false });
    expect(update.messageId).not.toBe(messageId);
    expect(await restOfReplay(device, publisher)).toEqual([]);
    await device.disconnect();
    await expect.poll(() => cluster.store.holdings()).toMatchObject({ messages: 0 });
  },
);

test("P7 a replay has a topic whose newest value was stored, and never routed", async ({
  connect,
  startCluster,
}) => {
  const { edges, matchers, store } = await startCluster({ flags: { lease: 60 } });
  const [edge, doomed, matcher] = [edges[0]!, edges[1]!, matchers[0]!];
  const topicOf = (index: number) => `lamps/${String(index).padStart(3, "0")}`;
  const publisher = await connect(doomed);
  await publisher.publishAll(topicOf, numbered(300), { retain: true });
  const device = await connect(edge, { manualAcks: true, properties: { receiveMaximum: 1 } });
  await device.subscribe("lamps/#");

  // The publisher's edge dies once it has sent the write, and before the owner has answered.
  const frames = await store.overhear(subjects.link("*"));
  matcher.freeze();
  publisher.sendPublish(topicOf(299), "newest", { qos: 1, messageId: 1, retain: true });
  await until("the write", () => frames.some(({ data }) => data.includes("newest")));
  await doomed.kill();
  matcher.thaw();
  await store.untilWritten("retained", "newest");

  expect(await acknowledgeInTurn(device, 300)).toEqual([...numbered(299), "newest"]);
});

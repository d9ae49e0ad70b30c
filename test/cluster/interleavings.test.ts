// Orders of events that the plain cases in the other files do not reach.
import { expect } from "vitest";
import { sharingCluster } from "../support/fixtures.ts";
import { acknowledgeInTurn, numbered, padded, texts } from "../support/messages.ts";

const test = sharingCluster({ edges: 3, proxied: true, nats: { maxPayloadBytes: 2 ** 20 } });
const oneAtATime = { manualAcks: true, properties: { receiveMaximum: 1 } };

test("P5 a QoS 0 will has reached every edge before its client's next CONNACK", async ({
  connect,
  open,
  e1,
  e2,
  e3,
  ns,
}) => {
  const watcher = await connect(e3);
  await watcher.subscribe(ns);
  const device = { clientId: ns, will: { topic: ns, payload: "offline", qos: 0 as const } };
  const old = await connect(e1, device);
  const bystander = await connect(e1);
  await bystander.subscribe(ns);

  e3.link.stall();
  const returned = await open(e2, device);
  const accepted = returned.tryConnect();
  await old.ended();
  await bystander.receive();
  // A CONNECT that began later has been all the way through the store.
  for (let round = 0; round < 5; round++) await connect(e2);
  expect(returned.connack).toBeUndefined();
  e3.link.heal();

  await accepted;
  await returned.publish(ns, "online", { qos: 0 });
  expect(texts(await watcher.receiveMany(2))).toEqual(["offline", "online"]);
});

test("P7 replays that are due survive a reconnect, however many there are", async ({
  connect,
  e1,
  e2,
  ns,
}) => {
  const topics = numbered(600).map((index) => `${ns}/${index}`);
  await (await connect(e2)).publishAll((index) => topics[index]!, topics, { retain: true });
  const first = await connect(e1, { clientId: ns, persistent: true, ...oneAtATime });
  await first.subscribe(topics);
  await first.receive();
  first.drop();

  const resumed = await connect(e2, { clientId: ns, persistent: true });

  expect(texts(await resumed.receiveMany(topics.length))).toEqual(topics);
});

test("P7 a session that is always a little behind still gets its retained messages", async ({
  connect,
  e1,
  e2,
  ns,
}) => {
  const publisher = await connect(e2);
  await publisher.publish(`${ns}/config`, "retained", { retain: true });
  const subscriber = await connect(e1, { persistent: true, ...oneAtATime });
  await subscriber.subscribe(`${ns}/live`);
  await publisher.publishAll(`${ns}/live`, ["1", "2", "3"]);
  await subscriber.subscribe(`${ns}/config`);

  let message = await subscriber.receive();
  for (let count = 0; count < 500 && !message.retain; count++) {
    await publisher.publish(`${ns}/live`, "more");
    subscriber.acknowledge(message);
    message = await subscriber.receive();
  }

  expect(message.text).toBe("retained");
});

test("P4 a group's live messages wait behind its stored backlog", async ({
  connect,
  e1,
  e2,
  ns,
}) => {
  const filter = `$share/g/${ns}`;
  const away = await connect(e1, { clientId: ns, persistent: true });
  await away.subscribe(filter);
  await away.disconnect();
  const member = await connect(e1, oneAtATime);
  await member.subscribe(filter);
  const publisher = await connect(e2);
  for (const text of ["0", "1", "2", "3"]) await publisher.publish(ns, text);
  await publisher.publish(ns, "4", { qos: 0 });
  await publisher.publish(ns, "5");

  expect(await acknowledgeInTurn(member, 6)).toEqual(numbered(6));
});

test.for(["its publisher's", "another"])(
  "P4 a clean group gets a publisher's QoS 0 and 1 in order, from a dispatcher on %s edge",
  async (where, { connect, e1, e2, ns }) => {
    const member = await connect(where === "another" ? e2 : e1);
    await member.subscribe(`$share/g/${ns}`);
    const publisher = await connect(e1);
    // Runs of every length up to five, of either QoS.
    const levels = numbered(15).flatMap((run) => Array((+run % 5) + 1).fill(+run % 2));
    const payloads = numbered(10 * levels.length);

    await Promise.all(
      payloads.map((text, at) => publisher.publish(ns, text, { qos: levels[at % levels.length] })),
    );

    expect(texts(await member.receiveMany(payloads.length))).toEqual(payloads);
  },
);

test("P5 a takeover does not wait out the old connection's rate limit", async ({
  cluster,
  connect,
  e1,
  ns,
}) => {
  const slow = await cluster.addEdge({ flags: { "max-message-rate": 1 } });
  const watcher = await connect(e1);
  await watcher.subscribe(ns);
  const old = await connect(slow, { clientId: ns });
  for (const text of numbered(500)) old.sendPublish(ns, text);
  await old.ping();

  await connect(e1, { clientId: ns });

  expect(texts(await watcher.receiveMany(500))).toEqual(numbered(500));
});

test("P7 changing a subscription's QoS does not forget its unfinished replay", async ({
  connect,
  e1,
  e2,
  ns,
}) => {
  const topics = numbered(300, 1000).map((index) => `${ns}/${index}`);
  await (await connect(e2)).publishAll((index) => topics[index]!, topics, { retain: true });
  const first = await connect(e1, { clientId: ns, persistent: true, ...oneAtATime });
  await first.subscribe(`${ns}/#`);
  await first.receive();
  await first.subscribe(`${ns}/#`, { qos: 2, retainHandling: 1 });
  first.drop();

  const resumed = await connect(e2, { clientId: ns, persistent: true });

  expect(texts(await resumed.receiveMany(topics.length))).toEqual(topics);
});

test("P4 a stored message does not overtake QoS 0 ones that wait for a full socket", async ({
  connect,
  e1,
  ns,
}) => {
  const [subscriber, publisher] = [await connect(e1, { persistent: true }), await connect(e1)];
  await subscriber.subscribe(ns);
  subscriber.stopReading();
  // More than the kernel's buffers take, and less than the edge's queue does.
  const payloads = padded(numbered(100), 200_000);
  for (const payload of payloads) publisher.sendPublish(ns, payload);
  await publisher.publish(ns, "stored");

  subscriber.resumeReading();

  expect(await subscriber.receiveUntil("stored")).toHaveLength(payloads.length);
});

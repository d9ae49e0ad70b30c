import { expect } from "vitest";
import { loadStreams, readDump } from "../fixtures/dump.ts";
import { expectWhole, summary } from "../fixtures/expect-whole.ts";
import { SHORT_LEASE } from "../support/cluster.ts";
import { test } from "../support/fixtures.ts";
import { END, restOfReplay, texts, topics } from "../support/messages.ts";
import { natsUrl } from "../support/nats.ts";

test.for([
  ["store-0.1.json", 1],
  ["store-0.1.json", 5],
  ["store-format-2.json", 1],
] as const)(
  "all that %s holds is found whole, with store-partitions at %i",
  async ([file, partitions], { startCluster, connect }) => {
    const dump = readDump(file);
    const flags = { "store-partitions": partitions };
    const cluster = await startCluster({ edges: 0, matchers: 0, flags });
    await loadStreams(natsUrl(cluster.nats), dump.streams);

    const [edge] = await Promise.all([cluster.addEdge(), cluster.addMatcher()]);

    await expectWhole(edge, connect, dump);
    expect(await cluster.store.partitions()).toHaveLength(partitions);
  },
);

// test/fixtures/write-crashed-store.ts says what it holds.
test("a store that 0.1 left in a crash is found whole, and what was due is done", async ({
  startCluster,
  connect,
}) => {
  const { streams, packetIds } = readDump("store-0.1-crashed.json");
  const cluster = await startCluster({ edges: 0, matchers: 0, flags: SHORT_LEASE });
  await loadStreams(natsUrl(cluster.nats), streams);
  const [edge] = await Promise.all([cluster.addEdge(), cluster.addMatcher(), cluster.addMatcher()]);
  const resume = async (clientId: string) => {
    const client = await connect(edge, { clientId, persistent: true });
    expect(client.connack.sessionPresent, clientId).toBe(true);
    return client;
  };
  const resent = (text: string) => ({ text, dup: true, messageId: packetIds[text] });
  const publisher = await connect(edge);

  // The wills of those who were connected are published, less the one whose delay has not passed.
  const witness = await resume("witness");
  const heard = await witness.receiveMany(4);
  expect(topics(heard).sort()).toEqual([
    "$aws/events/presence/connected/sensor",
    "$aws/events/presence/disconnected/sensor",
    "wills/device",
    "wills/sensor",
  ]);
  await connect(edge, { clientId: "sensor" });
  const [connected, disconnected, returned] = [...heard, await witness.receive()]
    .filter(({ topic }) => topic.startsWith("$aws"))
    .map(({ text }) => JSON.parse(text));
  expect(disconnected).toMatchObject({
    disconnectReason: "CONNECTION_LOST",
    sessionIdentifier: connected.sessionIdentifier,
    versionNumber: connected.versionNumber,
  });
  expect(returned.versionNumber).toBeGreaterThan(connected.versionNumber);
  await connect(edge, { clientId: "sleeper" });
  expect((await witness.receive()).topic).toBe("wills/sleeper");

  const device = await resume("device");
  const received = (await device.receiveMany(4)).map(summary);
  // 0.1 kept no copy of a replayed message, so its resend has the topic's current value.
  expect(received.filter(({ id }) => id === 8)).toMatchObject([
    { ...resent("replayed"), text: "changed since" },
  ]);
  expect(received.filter(({ id }) => id === 7)).toMatchObject(
    ["unacknowledged", "unrecorded 1", "unrecorded 2"].map(resent),
  );
  expect((await device.next("pubrel")).messageId).toBe(packetIds.released);

  device.sendPublish("readings", "unreleased", { qos: 2, messageId: 77, dup: true });
  await device.next("pubrec");
  await publisher.publish("readings", END);
  expect(texts(await (await resume("auditor")).receiveUntil(END))).toEqual(["unreleased"]);

  const worker = await resume("worker");
  await publisher.publish("jobs", END, { qos: 2 });
  expect(await worker.receiveUntil(END)).toMatchObject([resent("moved job")]);
  expect((await (await resume("night-shift")).receive()).text).toBe("task");

  // What was being removed stays removed.
  for (const topic of ["left", "old/a"]) expect(await publisher.publish(topic, "x")).toBe(0x10);
  await publisher.publish("stayed", END);
  expect(await (await resume("leaver")).receiveUntil(END)).toEqual([]);
  const reader = await connect(edge);
  await reader.subscribe(["state/#", "config/#"]);
  expect(texts(await restOfReplay(reader, publisher))).toEqual(["changed since"]);
  const ended = await connect(edge, { clientId: "ended", persistent: true });
  expect(ended.connack.sessionPresent).toBe(false);
});

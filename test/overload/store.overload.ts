import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "vitest";
import type { Client } from "../support/client.ts";
import { diskBytesOf } from "../support/disk-use.ts";
import { END, numbered, texts } from "../support/messages.ts";
import { until } from "../support/until.ts";
import { dropsOf, KIB, MIB, test } from "./siege.ts";

const MESSAGE_BYTES = 256 * KIB;
const STORE_BYTES = 64 * MIB;

const payloadOf = (index: number) => String(index).padEnd(MESSAGE_BYTES);

/** Publishes as fast as it is acknowledged, and gives how many were before the first refusal. */
async function fill(
  publisher: Client,
  topicOf: (index: number) => string,
  retain: boolean,
): Promise<number> {
  for (let index = 0; index * MESSAGE_BYTES < 4 * STORE_BYTES; index++) {
    const code = await publisher.publish(topicOf(index), payloadOf(index), { retain });
    if (code === 0x97) return index;
    expect(code).toBeLessThan(0x80);
  }
  throw new Error("The store never filled");
}

test.for(["max-store-bytes", "max_file_store"])(
  "P2 P9 the files stay within %s, beside a forgotten session, garbage, holes and a full store",
  async (limit, { besiege, connect, defer }) => {
    const folder = await mkdtemp(join(tmpdir(), "dunlin-nats-"));
    defer(() => rm(folder, { recursive: true }));
    // With no max-store-bytes, a matcher has to find NATS's own limit.
    const isNats = limit === "max_file_store";
    const jetstream = `store_dir: ${JSON.stringify(folder)}${isNats ? `, ${limit}: ${STORE_BYTES}` : ""}`;
    const { edge, other, pair } = await besiege({
      nats: { jetstream },
      flags: { "store-partitions": 1, ...(!isNats && { [limit]: STORE_BYTES }) },
    });
    let peakBytes = 0;
    const watch = setInterval(() => (peakBytes = Math.max(peakBytes, diskBytesOf(folder))), 5);
    defer(() => clearInterval(watch));
    const away = await connect(edge, { clientId: "away", persistent: true });
    await away.subscribe("logs");
    await away.disconnect();
    const [publisher, reader] = [await connect(other), await connect(edge, { persistent: true })];
    await reader.subscribe("passing");
    const passThrough = async () => {
      for (let round = 0; round < 12; round++) {
        await publisher.publishAll("passing", numbered(16).map(Number).map(payloadOf));
        await reader.receiveMany(16);
      }
    };

    const acknowledged = await fill(publisher, () => "logs", false);
    expect(acknowledged * MESSAGE_BYTES).toBeGreaterThan(STORE_BYTES / 8);
    await passThrough();
    expect(other.linesLike(/the store is full/)).toEqual([]);

    let topicCount = 0;
    const retain = (index: number, payload = payloadOf(index)) =>
      publisher.publish(`state/${index}`, payload, { retain: true });
    while ((await retain(topicCount)) !== 0x97) await retain(topicCount++ >> 1);
    await other.logged(/the store is full/);
    expect(await publisher.publish("passing", "x")).toBe(0x97);
    await expect((await connect(other, { version: 4 })).publish("logs", "x")).rejects.toThrow(
      /closed/,
    );
    const will = { topic: "will", payload: payloadOf(0).slice(0, 60_000) };
    expect(await (await connect(edge, { persistent: true, will })).subscribe("new")).toEqual([1]);
    await pair.isServed();

    for (let index = 0; index < topicCount; index += 3) await retain(index, "");
    await until("room in the store", async () => (await publisher.publish("passing", "x")) === 0);
    await reader.receive();
    const returned = await connect(edge, { clientId: "away", persistent: true });
    for (const expected of numbered(acknowledged))
      expect((await returned.receive()).text.trim()).toBe(expected);
    await passThrough();

    expect(peakBytes).toBeLessThan(STORE_BYTES);
    expect(peakBytes).toBeGreaterThan(STORE_BYTES / 3);
  },
);

test("retained messages fill the store: clearing them still works, and makes room", async ({
  besiege,
  connect,
}) => {
  const { edge, pair } = await besiege({ flags: { "max-store-bytes": 16 * MIB } });
  const [publisher, subscriber] = [await connect(edge), await connect(edge)];
  const acknowledged = await fill(publisher, (index) => `state/${index}`, true);

  await subscriber.subscribe("news");
  await publisher.publish("news", "live only", { qos: 0, retain: true });
  expect((await subscriber.receive()).text).toBe("live only");
  await expect.poll(() => dropsOf(edge, "retained_store_full").get(publisher.clientId)).toBe(1);
  await pair.isServed();

  await publisher.publishAll((index) => `state/${index}`, Array(acknowledged).fill(""), {
    retain: true,
  });
  await until(
    "room in the store",
    async () => (await publisher.publish("news", "kept", { retain: true })) === 0,
  );
});

test.for(["drop-newest", "drop-oldest", "end-session"])(
  "the inbox of a client that never reads overflows: %s",
  async (overflow, { besiege, connect }) => {
    const { cluster, edge, other, pair } = await besiege({
      flags: { "max-inbox-bytes": 16 * MIB, "inbox-overflow": overflow, "max-inflight": 4 },
    });
    const stalled = await connect(edge, {
      clientId: "stalled",
      persistent: true,
      manualAcks: true,
    });
    await stalled.subscribe("logs");
    const publisher = await connect(other);

    const codes = new Set<number>();
    for (let index = 0; index < 300; index++)
      codes.add(await publisher.publish("logs", payloadOf(index)));
    expect(codes.has(0x97)).toBe(overflow === "drop-newest");
    await pair.isServed();

    await until("the drops to be logged", () =>
      cluster.edges.some((each) => dropsOf(each, "inbox_full").has("stalled")),
    );
    // With its garbage, a journal is up to three times what waits in it.
    await expect.poll(() => cluster.store.journalBytes()).toBeLessThan(3 * 20 * MIB);
    if (overflow === "end-session") expect(await stalled.ended()).toBe(0x97);
    const returned = await connect(edge, { clientId: "stalled", persistent: true });
    expect(returned.connack.sessionPresent).toBe(overflow !== "end-session");
    if (overflow === "end-session") return;
    const first = await returned.receiveMany(32);
    await returned.ping();
    await publisher.publish("logs", END);
    const kept = texts([...first, ...(await returned.receiveUntil(END))]).map((text) =>
      text.trim(),
    );
    expect(kept.length * MESSAGE_BYTES).toBeLessThanOrEqual(20 * MIB);
    if (overflow === "drop-newest") expect(kept).toEqual(numbered(kept.length));
    else expect(kept.slice(-32)).toEqual(numbered(32, 300 - 32));
  },
);

import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "vitest";
import type { Client } from "../support/client.ts";
import { END, numbered, texts } from "../support/messages.ts";
import { until } from "../support/until.ts";
import { dropsOf, KIB, MIB, test } from "./siege.ts";

const MESSAGE_BYTES = 256 * KIB;
const STORE_BYTES = 128 * MIB;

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
  "P2 inboxes fill the store to %s: what needs it is refused, and the rest goes on",
  async (limit, { besiege, connect, defer }) => {
    const folder = await mkdtemp(join(tmpdir(), "dunlin-nats-"));
    defer(() => rm(folder, { recursive: true }));
    // With no max-store-bytes, an edge has to find NATS's own limit.
    const config = `jetstream { store_dir: ${JSON.stringify(folder)}, ${limit}: ${STORE_BYTES} }`;
    const { edge, other, pair } = await besiege(
      limit === "max_file_store" ? { nats: { config } } : { flags: { [limit]: STORE_BYTES } },
    );
    const away = await connect(edge, { clientId: "away", persistent: true });
    await away.subscribe("logs");
    await away.disconnect();
    const publisher = await connect(other);

    const acknowledged = await fill(publisher, () => "logs", false);

    expect(acknowledged * MESSAGE_BYTES).toBeGreaterThan(STORE_BYTES / 2);
    await other.logged(/the store is full/);
    expect(await publisher.publish("state", "x", { retain: true })).toBe(0x97);
    await expect((await connect(other, { version: 4 })).publish("logs", "x")).rejects.toThrow(
      /closed/,
    );
    await (
      await connect(edge, {
        persistent: true,
        will: { topic: "will", payload: payloadOf(0).slice(0, 60_000) },
      })
    ).subscribe("new");
    await pair.isServed();

    const returned = await connect(edge, { clientId: "away", persistent: true });
    for (const expected of numbered(acknowledged))
      expect((await returned.receive()).text.trim()).toBe(expected);
    await until("room in the store", async () => (await publisher.publish("logs", END)) === 0);
    expect(await returned.receiveUntil(END)).toEqual([]);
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

    for (let index = 0; index < 300; index++)
      expect(await publisher.publish("logs", payloadOf(index))).toBeLessThan(0x80);
    await pair.isServed();

    await until("the drops to be logged", () =>
      cluster.edges.some((each) => dropsOf(each, "inbox_full").has("stalled")),
    );
    // With its garbage, a journal is up to twice what waits in it.
    await expect.poll(() => cluster.store.journalBytes()).toBeLessThan(2.1 * 20 * MIB);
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

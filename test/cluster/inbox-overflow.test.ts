import { describe, expect } from "vitest";
import { untilDropped } from "../field/drops.ts";
import { scrape } from "../operations/admin.ts";
import { sharingCluster } from "../support/fixtures.ts";
import type { Client, Message } from "../support/client.ts";
import { END, numbered, padded, texts, untilUnrouted } from "../support/messages.ts";
import { until } from "../support/until.ts";

const QUOTA_EXCEEDED = 0x97;
const MESSAGE_BYTES = 64 * 1024;
/** Each takes a little more than its payload, so the last of these brings an inbox to its limit. */
const ROOM = 16;
const SENT = 40;

const large = (count: number) => padded(numbered(count), MESSAGE_BYTES);
const trimmed = (messages: Message[]) => texts(messages).map((text) => text.trim());
const publishEach = (publisher: Client, topic: string, payloads: string[]) =>
  Promise.all(payloads.map((payload) => publisher.publish(topic, payload)));
const codesUpTo = (taken: number, sent: number) =>
  Array.from({ length: sent }, (_, at) => (at < taken ? 0 : QUOTA_EXCEEDED));
const missedBy = ({ connack }: Client) =>
  connack.properties?.userProperties?.["dunlin-missed-messages"];

function underPolicy(policy: string | undefined) {
  const test = sharingCluster({
    flags: { "max-inbox-bytes": "1MiB", ...(policy && { "inbox-overflow": policy }) },
  });

  test("P2 a subscriber that acknowledges at once gets everything, in bursts of up to twice the limit", async ({
    cluster,
    connect,
    e1,
    e2,
    ns,
  }) => {
    const subscriber = await connect(e2, { persistent: true });
    await subscriber.subscribe(ns);
    const publisher = await connect(e1);
    const payloads = large(300);

    for (const burst of [...Array(44).fill(1), ...Array(8).fill(2 * ROOM)]) {
      const sent = payloads.splice(0, burst);
      await publisher.publishAll(ns, sent);
      expect(trimmed(await subscriber.receiveMany(burst))).toEqual(sent.map((each) => each.trim()));
    }

    await subscriber.disconnect({ properties: { sessionExpiryInterval: 0 } });
    // The session ends after its connection does, and the next test may count what the store holds.
    await expect
      .poll(() => cluster.store.holdings())
      .toMatchObject({ subscriptions: 0, messages: 0 });
  });

  return test.extend<{ sleeper: { clientId: string; persistent: true } }>({
    sleeper: async ({ connect, e2, ns }, use) => {
      const session = { clientId: ns, persistent: true } as const;
      const client = await connect(e2, session);
      await client.subscribe(ns);
      await client.disconnect();
      await use(session);
    },
  });
}

describe("drop-newest, which is the default", () => {
  const test = underPolicy(undefined);

  test("P2 P9 a full inbox keeps its session and its backlog, and the drops are counted and logged", async ({
    cluster,
    connect,
    e1,
    e2,
    ns,
    sleeper,
  }) => {
    const publisher = await connect(e1);

    expect(await publishEach(publisher, ns, large(SENT))).toEqual(codesUpTo(ROOM, SENT));

    await untilDropped(cluster, { clientId: ns, reason: "inbox_full" }, SENT - ROOM);
    const counts = (await Promise.all(cluster.edges.map(scrape))).map(
      (samples) => samples['dunlin_messages_dropped_total{reason="inbox_full"}'] ?? 0,
    );
    expect(counts[0]! + counts[1]!).toBe(SENT - ROOM);
    const returned = await connect(e2, sleeper);
    expect(returned.connack.sessionPresent).toBe(true);
    expect(missedBy(returned)).toBe(`${SENT - ROOM}`);
    expect(trimmed(await returned.receiveMany(ROOM))).toEqual(numbered(ROOM));
    await until("room", async () => (await cluster.store.holdings()).messages === 0);
    await publisher.publish(ns, END);
    expect(await returned.receiveUntil(END)).toEqual([]);
    expect(missedBy(await connect(e1, sleeper))).toBeUndefined();
  });

  test("the publisher is told only if nobody at all took the message, and only in MQTT 5", async ({
    connect,
    e1,
    e2,
    ns,
    sleeper,
  }) => {
    const [publisher, old] = [
      await connect(e1),
      await connect(e1, { version: 4, persistent: true }),
    ];
    await publisher.publishAll(ns, large(ROOM));
    const codeWithOther = async (options: object) => {
      const other = await connect(e2, options);
      await other.subscribe(ns);
      const code = await publisher.publish(ns, "x");
      expect((await other.receive()).text).toBe("x");
      await other.unsubscribe(ns);
      return code;
    };

    for (const isConnected of [false, true]) {
      if (isConnected) {
        await connect(e2, { ...sleeper, manualAcks: true });
        await until(
          "its grace to end",
          async () => (await publisher.publish(ns, "x")) === QUOTA_EXCEEDED,
        );
      }
      expect(await codeWithOther({})).toBe(0);
      expect(await codeWithOther({ persistent: true })).toBe(0);
      expect(await publisher.publish(ns, "x", { qos: 2 })).toBe(QUOTA_EXCEEDED);
      expect(await publisher.publish(ns, "", { retain: true })).toBe(0);
      expect(await old.publish(ns, "x")).toBe(0);
    }
    await (await connect(e2, { clientId: ns })).disconnect();
  });

  test("P8 P9 a group's full inbox keeps its backlog too", async ({
    cluster,
    connect,
    e1,
    e2,
    ns,
  }) => {
    const session = { clientId: ns, persistent: true };
    const member = await connect(e2, session);
    await member.subscribe(`$share/${ns}/${ns}`);
    await member.disconnect();
    // Until then its dispatcher reads the inbox, which may therefore exceed the limit for a second.
    await until("the group to have no dispatcher", async () =>
      (await cluster.store.partitions()).some(({ groups }) =>
        [...groups.values()].some(({ record }) => record.dispatcher === undefined),
      ),
    );

    expect(await publishEach(await connect(e1), ns, large(SENT))).toEqual(codesUpTo(ROOM, SENT));

    await untilDropped(cluster, { shareName: ns, reason: "inbox_full" }, SENT - ROOM);
    expect(trimmed(await (await connect(e1, session)).receiveMany(ROOM))).toEqual(numbered(ROOM));
  });
});

describe("drop-oldest", () => {
  const test = underPolicy("drop-oldest");

  test("P9 a full inbox keeps its session and its newest messages", async ({
    cluster,
    connect,
    e1,
    e2,
    ns,
    sleeper,
  }) => {
    const publisher = await connect(e1);
    const kept = ROOM - 1;

    await publisher.publishAll(ns, large(SENT));

    await untilDropped(cluster, { clientId: ns, reason: "inbox_full" }, SENT - kept);
    const returned = await connect(e2, sleeper);
    expect(returned.connack.sessionPresent).toBe(true);
    expect(missedBy(returned)).toBe(`${SENT - kept}`);
    await publisher.publish(ns, END);
    expect(trimmed(await returned.receiveUntil(END))).toEqual(numbered(kept, SENT - kept));
  });
});

describe("end-session", () => {
  const test = underPolicy("end-session");

  test("P9 a full inbox ends its session, and all that it held is counted", async ({
    cluster,
    connect,
    e1,
    e2,
    ns,
    sleeper,
  }) => {
    const publisher = await connect(e1);

    await publisher.publishAll(ns, large(ROOM));

    await untilDropped(cluster, { clientId: ns, reason: "inbox_full" }, ROOM);
    await untilUnrouted(publisher, ns);
    expect(await cluster.store.holdings()).toMatchObject({ subscriptions: 0, messages: 0 });
    expect((await connect(e2, sleeper)).connack.sessionPresent).toBe(false);
  });
});

describe("refuse", () => {
  const test = underPolicy("refuse");

  test("P2 P4 a full inbox has its publishers refused, and a resend then arrives in order", async ({
    connect,
    e1,
    e2,
    ns,
    sleeper,
  }) => {
    const [publisher, other] = [await connect(e1), await connect(e2, { persistent: true })];
    await other.subscribe(ns);
    await publisher.publishAll(ns, large(ROOM));

    expect(await publisher.publish(ns, "refused")).toBe(QUOTA_EXCEEDED);
    expect(await publisher.publish(`${ns}/elsewhere`, "x")).toBe(0x10);
    const old = await connect(e1, { version: 4, persistent: true });
    await expect(old.publish(ns, "first")).rejects.toThrow(/closed/);

    const returned = await connect(e2, sleeper);
    expect(missedBy(returned)).toBeUndefined();
    expect(trimmed(await returned.receiveMany(ROOM))).toEqual(numbered(ROOM));
    const again = await connect(e1, { version: 4, persistent: true, clientId: old.clientId });
    await again.publishAll(ns, ["first", END]);
    expect(texts(await returned.receiveUntil(END))).toEqual(["first"]);
  });

  test("P2 P8 so has a group's", async ({ connect, e1, e2, ns }) => {
    const member = await connect(e2, { persistent: true, manualAcks: true });
    await member.subscribe(`$share/${ns}/${ns}`);
    const publisher = await connect(e1);
    const live = await connect(e1);
    await live.subscribe(ns);

    await until(
      "a refusal",
      async () => (await publisher.publish(ns, large(1)[0]!)) === QUOTA_EXCEEDED,
    );

    expect(
      (await scrape(e1))['dunlin_messages_dropped_total{reason="inbox_full"}'],
    ).toBeUndefined();
  });
});

import { describe, expect } from "vitest";
import { sharingCluster, test as alone } from "../support/fixtures.ts";
import {
  END,
  VERSIONS,
  numbered,
  padded,
  texts,
  untilUnrouted,
  acknowledgeInTurn,
} from "../support/messages.ts";
import { until } from "../support/until.ts";

const PACKET_BYTES = 20_000;
const MESSAGE_BYTES = 16_384;

describe.concurrent("limits on a connection", () => {
  const test = sharingCluster({
    flags: {
      "max-packet-size": PACKET_BYTES,
      "connect-timeout": 3,
      "max-connect-size": 1024,
      "max-topic-levels": 8,
      "max-subscriptions": 3,
      "max-queued-bytes": 16 * MESSAGE_BYTES,
      "max-session-expiry": 2,
      "max-keep-alive": 600,
      "receive-maximum": 5,
      "max-inflight": 4,
      "max-topic-aliases": 2,
    },
  });

  test("CONNACK states them", async ({ connect, e1 }) => {
    expect(
      (await connect(e1, { persistent: true, keepalive: 601 })).connack.properties,
    ).toMatchObject({
      maximumPacketSize: PACKET_BYTES,
      sessionExpiryInterval: 2,
      serverKeepAlive: 600,
      receiveMaximum: 5,
      topicAliasMaximum: 2,
    });
    expect((await connect(e1, { keepalive: 0 })).connack.properties?.serverKeepAlive).toBe(600);
    expect((await connect(e1, { keepalive: 30 })).connack.properties?.serverKeepAlive ?? 30).toBe(
      30,
    );
  });

  test("a connection that never finishes its CONNECT is closed", async ({ open, e1 }) => {
    const [silent, halting] = [await open(e1), await open(e1)];
    halting.write(halting.encode(halting.connectPacket()).subarray(0, 5));

    await Promise.all([silent.ended(), halting.ended()]);
  });

  test("an oversized CONNECT is not accepted", async ({ open, e1 }) => {
    const client = await open(e1, { will: { topic: "a", payload: "x".repeat(1024) } });

    await expect(client.connect()).rejects.toThrow(/closed|0x95/);
  });

  describe.for(VERSIONS)("protocol level %i", (version) => {
    test("a packet of the largest size passes, and one byte more ends the connection", async ({
      connect,
      e1,
      e2,
      ns,
    }) => {
      const [publisher, subscriber] = [
        await connect(e1, { version }),
        await connect(e2, { version }),
      ];
      await subscriber.subscribe(ns);
      const room = PACKET_BYTES - (4 + 2 + ns.length + (version === 5 ? 1 : 0));

      publisher.sendPublish(ns, "x".repeat(room));
      expect((await subscriber.receive()).bytes.length).toBe(PACKET_BYTES);
      publisher.sendPublish(ns, "x".repeat(room + 1));

      expect(await publisher.ended()).toBe(version === 5 ? 0x95 : undefined);
    });

    test("subscriptions past the limit are refused; repeating or replacing one is not", async ({
      connect,
      e1,
      ns,
    }) => {
      const client = await connect(e1, { version });
      const [a, b, c, d] = [`${ns}/a`, `${ns}/b`, `$share/g/${ns}/c`, `${ns}/d`];

      expect(await client.subscribe([a, b, c, d, a])).toEqual([
        1,
        1,
        1,
        version === 5 ? 0x97 : 0x80,
        1,
      ]);
      await client.unsubscribe(b);
      expect(await client.subscribe(d)).toEqual([1]);
    });

    test("a topic or filter with too many levels is refused", async ({ connect, e1, e2, ns }) => {
      const withLevels = (count: number) => ns + "/x".repeat(count - 1);
      const subscriber = await connect(e2, { version });
      await subscriber.subscribe(`${ns}/#`);

      for (const attempt of ["publish", "subscribe"]) {
        const client = await connect(e1, { version });
        const answer =
          attempt === "publish"
            ? client.publish(withLevels(9), "deep")
            : client.subscribe(withLevels(9));
        const outcome = await answer.then(Number, () => client.ended());
        expect(outcome ?? 0x80, attempt).toBeGreaterThanOrEqual(0x80);
      }

      await (await connect(e1, { version })).publish(withLevels(8), END);
      expect(await subscriber.receiveUntil(END)).toEqual([]);
    });

    test("no more messages are in flight to a client than the edge allows", async ({
      connect,
      e1,
      e2,
      ns,
    }) => {
      const subscriber = await connect(e2, { version, manualAcks: true });
      await subscriber.subscribe(ns);

      await (await connect(e1)).publishAll(ns, numbered(10));

      await subscriber.receiveMany(4);
      await subscriber.ping();
      expect(subscriber.messages).toEqual([]);
    });

    test("a session ends at the longest expiry allowed, whatever it asked for", async ({
      connect,
      e1,
      e2,
      ns,
    }) => {
      const client = await connect(e1, { version, persistent: true });
      await client.subscribe(ns);
      await client.disconnect();

      const publisher = await connect(e2);
      await untilUnrouted(publisher, ns);
    });
  });

  test("past the server's Receive Maximum, an MQTT 5 client gets 0x93", async ({
    connect,
    e1,
    ns,
  }) => {
    const client = await connect(e1);
    for (const messageId of [1, 2, 3, 4, 5]) {
      client.sendPublish(ns, "x", { qos: 2, messageId });
      await client.next("pubrec");
    }

    client.sendPublish(ns, "x", { qos: 2, messageId: 6 });

    expect(await client.ended()).toBe(0x93);
  });

  for (const qos of [1, 2] as const) {
    test(`past the server's Receive Maximum at QoS ${qos}, an MQTT 3.1.1 client is only slowed`, async ({
      connect,
      e1,
      e2,
      ns,
    }) => {
      const subscriber = await connect(e2);
      await subscriber.subscribe(ns);

      await (await connect(e1, { version: 4 })).publishAll(ns, numbered(300), { qos });

      expect(texts(await subscriber.receiveMany(300))).toEqual(numbered(300));
    });
  }

  test("a topic alias past the maximum gets 0x94", async ({ connect, e1, ns }) => {
    const client = await connect(e1);
    await client.publish(ns, "x", { properties: { topicAlias: 2 } });

    client.sendPublish(ns, "x", { properties: { topicAlias: 3 } });

    expect(await client.ended()).toBe(0x94);
  });

  test("P9 behind a full queue, a clean session gets 0x97 and a persistent one reads on from its inbox", async ({
    connect,
    e1,
    e2,
    ns,
  }) => {
    const clean = await connect(e2, { manualAcks: true });
    const persistent = await connect(e2, { manualAcks: true, persistent: true });
    for (const each of [clean, persistent]) await each.subscribe(ns);

    await (await connect(e1)).publishAll(ns, padded(numbered(100), MESSAGE_BYTES));

    expect(await clean.ended()).toBe(0x97);
    expect(await acknowledgeInTurn(persistent, 100)).toEqual(numbered(100));
  });

  test("P9 behind a full queue, QoS 0 is dropped but UNSUBSCRIBE and PINGREQ are answered", async ({
    connect,
    e1,
    ns,
  }) => {
    const [publisher, subscriber] = [await connect(e1), await connect(e1)];
    await subscriber.subscribe(ns, { qos: 0 });
    subscriber.stopReading();
    const count = 2000; // 32 MB: more than the kernel's buffers hold

    await publisher.publishAll(ns, padded(numbered(count), MESSAGE_BYTES));
    const answers = Promise.all([subscriber.unsubscribe(ns), subscriber.ping()]);
    subscriber.resumeReading();

    await answers;
    expect(subscriber.messages.length).toBeGreaterThan(0);
    expect(subscriber.messages.length).toBeLessThan(count);
  });
});

describe.concurrent("limits that need a cluster of their own", () => {
  alone(
    "past max-pending-connects or max-connections, the answer is server busy",
    async ({ startCluster, open }) => {
      const flags = { "max-pending-connects": 2, "max-connections": 4 };
      const { edges, nats } = await startCluster({ edges: 1, flags });
      const tryConnect = async (version: 4 | 5) =>
        (await open(edges[0]!, { version })).tryConnect();

      await nats.pause();
      const attempts = [tryConnect(5), tryConnect(5), tryConnect(5)];
      expect(await Promise.race(attempts)).toBe(0x89);
      await nats.resume();
      expect((await Promise.all(attempts)).sort()).toEqual([0, 0, 0x89]);

      for (const version of VERSIONS)
        await until("room", async () => (await tryConnect(version)) === 0);
      expect([await tryConnect(4), await tryConnect(5)]).toEqual([3, 0x89]);
    },
  );

  alone(
    "P9 when the edge's budget runs out, the longest queue is given up and a short one is spared",
    async ({ startCluster, connect }) => {
      const flags = { "max-queued-bytes-total": 32 * MESSAGE_BYTES, "max-inflight": 1 };
      const edge = (await startCluster({ edges: 1, flags })).edges[0]!;
      const [publisher, far, near] = [
        await connect(edge),
        await connect(edge, { manualAcks: true }),
        await connect(edge, { manualAcks: true }),
      ];
      for (const each of [far, near]) await each.subscribe(each.clientId);

      await publisher.publishAll(near.clientId, padded(numbered(5), MESSAGE_BYTES));
      await publisher.publishAll(far.clientId, padded(numbered(40), MESSAGE_BYTES));

      expect(await far.ended()).toBe(0x97);
      await edge.logged({ msg: "messages dropped", clientId: far.clientId });
      expect(await acknowledgeInTurn(near, 5)).toEqual(numbered(5));
    },
  );

  alone(
    "the largest packet that CONNACK allows fits through NATS's default max_payload",
    async ({ startCluster, connect }) => {
      const [e1, e2] = (await startCluster({ nats: { maxPayloadBytes: 2 ** 20 } })).edges;
      const publisher = await connect(e1!, { persistent: true });
      const subscribers = [];
      for (const filter of ["big", "$share/g/big"]) {
        for (const persistent of [false, true]) {
          const subscriber = await connect(e2!, { persistent });
          await subscriber.subscribe(filter.replace("/g/", `/${persistent}/`), { qos: 2 });
          subscribers.push(subscriber);
        }
      }
      const limit = publisher.connack.properties!.maximumPacketSize!;
      const payload = Buffer.alloc(limit - (4 + 5 + 2 + 1)); // header, topic, packet id, no properties

      expect(limit).toBeLessThan(2 ** 20);
      expect(await publisher.publish("big", payload, { qos: 2, retain: true })).toBe(0);
      for (const each of subscribers)
        expect((await each.receive()).payload.length).toBe(payload.length);
    },
  );

  alone(
    "[MQTT5-3.1.2-21] Server Keep Alive is enforced, on MQTT 5 clients only",
    async ({ startCluster, connect }) => {
      const [edge] = (await startCluster({ edges: 1, flags: { "max-keep-alive": 1 } })).edges;
      const old = await connect(edge!, { version: 4, keepalive: 600 });
      const modern = await connect(edge!, { version: 5, keepalive: 600 });

      expect(await modern.ended()).toBe(0x8d);
      await old.ping();
    },
  );
});

import { describe, expect } from "vitest";
import { sharingCluster } from "../support/fixtures.ts";
import {
  END,
  VERSIONS,
  numbered,
  restOfReplay,
  startCountdown,
  subscriptionIds,
  texts,
  topics,
} from "../support/messages.ts";

const test = sharingCluster({ matchers: 2 });

const retain = true;

// First and alone, while nothing else is retained for `#` to find.
test("P7 each wildcard replays every match, with RETAIN and its subscription id", async ({
  connect,
  e1,
  e2,
}) => {
  const publisher = await connect(e1);
  for (const topic of ["$app/x/b/c", "a/x/b/c", "a/y/b/c"])
    await publisher.publish(topic, "x", { retain });

  for (const [index, filter] of ["#", "a/#", "+/+/b/c", "a/+/b/#"].entries()) {
    const subscriber = await connect(e2);
    await subscriber.subscribe(filter, { id: index + 1 });

    const messages = await subscriber.receiveMany(2);
    expect(topics(messages).sort(), filter).toEqual(["a/x/b/c", "a/y/b/c"]);
    expect(messages).toMatchObject([{ retain }, { retain }]);
    expect(messages.map(subscriptionIds)).toEqual([[index + 1], [index + 1]]);
  }
});

describe.concurrent("retained messages", () => {
  test("[MQTT5-3.3.2-5] [MQTT5-3.3.2-6] expiry counts down, and then the message is gone", async ({
    connect,
    e1,
    e2,
    ns,
  }) => {
    const [publisher, early, late] = [await connect(e1), await connect(e2), await connect(e2)];
    const startMs = Date.now();
    await publisher.publish(`${ns}/a`, "x", { retain, properties: { messageExpiryInterval: 10 } });
    const untilAged = await startCountdown(await connect(e2));

    await untilAged(4);
    await early.subscribe(`${ns}/a`);
    const secondsLeft = (await early.receive()).properties?.messageExpiryInterval;
    expect(secondsLeft).toBeLessThanOrEqual(6);
    expect(secondsLeft).toBeGreaterThanOrEqual(Math.floor(10 - (Date.now() - startMs) / 1000));

    await untilAged(11);
    await late.subscribe([`${ns}/a`, `${ns}/#`]);
    expect(await restOfReplay(late, publisher)).toEqual([]);
  });

  describe.for(VERSIONS)("protocol level %i", (version) => {
    test("topics with spaces and dots come back as they were", async ({ connect, e1, e2, ns }) => {
      const names = [`${ns}/spBv1.0/Line One/NBIRTH/n1`, `${ns}/zigbee2mqtt/Hall Lamp`];
      await (
        await connect(e1, { version })
      ).publishAll((index) => names[index]!, names, { retain });

      const subscriber = await connect(e2, { version });
      await subscriber.subscribe(`${ns}/#`);
      expect(topics(await subscriber.receiveMany(2)).sort()).toEqual(names);
      await subscriber.subscribe(names);
      expect(topics(await subscriber.receiveMany(2)).sort()).toEqual(names);
    });

    test("[MQTT5-3.3.1-5] [MQTT5-3.3.1-8] only a retained message replaces the value", async ({
      connect,
      e1,
      e2,
      ns,
    }) => {
      const [publisher, subscriber] = [
        await connect(e1, { version }),
        await connect(e2, { version }),
      ];
      await publisher.publish(ns, "old", { retain });
      await publisher.publish(ns, "new", { retain, qos: 2 });
      await publisher.publish(ns, "passing");

      await subscriber.subscribe(ns, { qos: 1 });

      expect(await subscriber.receive()).toMatchObject({ text: "new", retain, qos: 1 });
      expect(await restOfReplay(subscriber, publisher)).toEqual([]);
    });

    test("[MQTT5-3.3.1-6] an empty payload clears the topic, and reaches live subscribers", async ({
      connect,
      e1,
      e2,
      ns,
    }) => {
      const [publisher, live] = [await connect(e1, { version }), await connect(e2, { version })];
      await publisher.publish(`${ns}/a`, "set", { retain });
      await live.subscribe(`${ns}/a`);
      await live.receive();

      await publisher.publish(`${ns}/a`, "", { retain });

      expect(await live.receive()).toMatchObject({ text: "", retain: false });
      const late = await connect(e2, { version });
      await late.subscribe([`${ns}/a`, `${ns}/+`]);
      expect(await restOfReplay(late, publisher)).toEqual([]);
    });

    test("a share group gets no replay", async ({ connect, e1, e2, ns }) => {
      const [publisher, member] = [await connect(e1, { version }), await connect(e2, { version })];
      await publisher.publish(ns, "x", { retain });

      await member.subscribe(`$share/g/${ns}`);

      expect(await restOfReplay(member, publisher)).toEqual([]);
    });

    test("P7 however SUBSCRIBE races the publisher, the last value seen is the newest", async ({
      connect,
      e1,
      e2,
      ns,
    }) => {
      const publisher = await connect(e1, { version });
      for (const round of numbered(100).map(Number)) {
        const topic = `${ns}/${round}/status`;
        const subscriber = await connect(e2, { version, persistent: round % 4 === 3 });
        await publisher.publish(topic, "offline", { retain });

        const subscribing = subscriber.subscribe(round % 2 ? topic : `${ns}/${round}/+`);
        // Each round trip moves the write to a later step of the subscription.
        for (let trip = 0; trip < round % 7; trip++) await publisher.ping();
        await Promise.all([subscribing, publisher.publish(topic, "online", { retain })]);

        await subscriber.receiveUntil("online");
        expect(texts(await restOfReplay(subscriber, publisher))).not.toContain("offline");
      }
    });
  });

  for (const [clause, retainHandling, replays] of [
    ["3.3.1-9", 0, [true, true]],
    ["3.3.1-10", 1, [true, false]],
    ["3.3.1-11", 2, [false, false]],
  ] as const) {
    test(`[MQTT5-${clause}] Retain Handling ${retainHandling}, on subscribing and again`, async ({
      connect,
      e1,
      e2,
      ns,
    }) => {
      const [publisher, subscriber] = [await connect(e1), await connect(e2)];
      await publisher.publish(ns, "value", { retain });

      for (const replayed of replays) {
        await subscriber.subscribe(ns, { retainHandling });
        if (replayed) expect((await subscriber.receive()).text).toBe("value");
        expect(await restOfReplay(subscriber, publisher)).toEqual([]);
      }
    });
  }

  test("[MQTT5-3.3.1-12] [MQTT5-3.3.1-13] a live message keeps RETAIN only with Retain As Published", async ({
    connect,
    e1,
    e2,
    ns,
  }) => {
    const [publisher, plain, asPublished] = [
      await connect(e1),
      await connect(e2),
      await connect(e2),
    ];
    await plain.subscribe(ns, { retainHandling: 2 });
    await asPublished.subscribe(ns, { retainHandling: 2, retainAsPublished: true });

    await publisher.publish(ns, "retained", { retain });
    await publisher.publish(ns, "passing");

    expect(await plain.receiveMany(2)).toMatchObject([{ retain: false }, { retain: false }]);
    expect(await asPublished.receiveMany(2)).toMatchObject([{ retain: true }, { retain: false }]);
  });

  test("[MQTT5-3.1.2-25] 3 MB is replayed, but skipped for a client that takes only 64 KB", async ({
    connect,
    e1,
    e2,
    ns,
  }) => {
    const [publisher, roomy] = [await connect(e1), await connect(e2)];
    const small = await connect(e2, {
      properties: { maximumPacketSize: 65_536, receiveMaximum: 1 },
    });
    const devices = Buffer.alloc(3_000_000, "device,");
    await publisher.publish(ns, devices, { retain });

    await Promise.all([roomy.subscribe(ns), small.subscribe(ns)]);

    expect(devices.equals((await roomy.receive()).payload as Buffer)).toBe(true);
    expect(topics(await restOfReplay(small, publisher))).toEqual([]);
    await publisher.publish(ns, END);
    expect(topics(await small.receiveUntil(END))).toEqual([]);
  });
});

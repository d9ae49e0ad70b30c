import { describe, expect } from "vitest";
import { bytes, counted, field, packet, userProperty } from "../support/bytes.ts";
import type { Client } from "../support/client.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { END, VERSIONS, numbered, texts } from "../support/messages.ts";
import { until } from "../support/until.ts";

const test = sharingCluster();

const willOn = (topic: string, willDelayInterval?: number) =>
  ({
    topic,
    payload: "offline",
    qos: 1,
    properties: willDelayInterval === undefined ? undefined : { willDelayInterval },
  }) as const;

describe.concurrent.for(VERSIONS)("protocol level %i", (version) => {
  const endings: Record<string, (device: Client) => unknown> = {
    "the network fails": (device) => device.drop(),
    "it sends a malformed packet": (device) => device.write(packet(0x00)),
    ...(version === 5 && {
      "it disconnects with 0x04": (device) => device.disconnect({ reasonCode: 0x04 }),
    }),
  };
  for (const [how, end] of Object.entries(endings)) {
    test(`P6 [MQTT5-3.1.2-8] a client's will fires when ${how}`, async ({
      connect,
      e1,
      e2,
      ns,
    }) => {
      const watcher = await connect(e2, { version });
      await watcher.subscribe(ns, { qos: 2 });
      const device = await connect(e1, { version, will: { ...willOn(ns), qos: 2 } });

      device.sendPublish(ns, "last reading");
      await end(device);

      expect(await watcher.receiveMany(2)).toMatchObject([
        { text: "last reading" },
        { text: "offline", qos: 2, retain: false },
      ]);
    });
  }

  test("P6 [MQTT5-3.1.2-22] silence past the keep-alive ends the connection and fires the will; pings do not", async ({
    connect,
    e1,
    e2,
    ns,
  }) => {
    const watcher = await connect(e2);
    await watcher.subscribe(`${ns}/+`);
    const pinging = await connect(e1, { version, keepalive: 2, will: willOn(`${ns}/pinging`) });
    const silent = await connect(e1, { version, keepalive: 2, will: willOn(`${ns}/silent`) });

    await until("a connection to end", async () => {
      await pinging.ping();
      return watcher.messages.length > 0 || silent.closed;
    });

    expect(await silent.ended()).toBe(version === 5 ? 0x8d : undefined);
    expect((await watcher.receive()).topic).toBe(`${ns}/silent`);
    await pinging.ping();
  });

  test("[MQTT5-3.14.4-3] a normal DISCONNECT discards the will", async ({
    connect,
    e1,
    e2,
    ns,
  }) => {
    const watcher = await connect(e2);
    await watcher.subscribe(ns);

    await (await connect(e1, { version, clientId: ns, will: willOn(ns) })).disconnect();

    // Any will that was due is routed before this CONNACK.
    await (await connect(e2, { version, clientId: ns })).publish(ns, END);
    expect(await watcher.receiveUntil(END)).toEqual([]);
  });

  test("P5 a device that reconnects elsewhere and retains online ends online", async ({
    connect,
    e1,
    e2,
    ns,
  }) => {
    for (const round of numbered(20).map(Number)) {
      const topic = `${ns}/${round}`;
      const options = { version, clientId: topic, will: { ...willOn(topic), retain: true } };
      const watcher = await connect(e1);
      await watcher.subscribe(topic, { retainHandling: 2 });
      const old = await connect(e1, options);

      if (round % 2) old.drop();
      const device = await connect(e2, options);
      await device.publish(topic, "online", { retain: true });
      await device.publish(topic, END);

      expect(texts(await watcher.receiveUntil(END))).toEqual(["offline", "online"]);
      await watcher.subscribe(topic);
      expect(await watcher.receive()).toMatchObject({ text: "online", retain: true });
    }
  });

  test("P6 a will is retained, and kept for a session that is away", async ({
    connect,
    e1,
    e2,
    ns,
  }) => {
    const away = await connect(e2, { version, clientId: ns, persistent: true });
    await away.subscribe(ns);
    await away.disconnect();
    const watcher = await connect(e2);
    await watcher.subscribe(ns);

    (await connect(e1, { version, will: { ...willOn(ns), retain: true } })).drop();
    await watcher.receive();

    const late = await connect(e2, { version });
    await late.subscribe(ns);
    expect(await late.receive()).toMatchObject({ text: "offline", retain: true });
    const returned = await connect(e1, { version, clientId: ns, persistent: true });
    expect((await returned.receive()).text).toBe("offline");
  });
});

describe.concurrent("MQTT 5", () => {
  test("[MQTT5-3.1.3-10] a will keeps its properties in order, but for its delay", async ({
    connect,
    open,
    e1,
    e2,
    ns,
  }) => {
    const watcher = await connect(e2);
    await watcher.subscribe(ns);
    const before = bytes(userProperty("b", "1"), userProperty("1", ""));
    const after = bytes(userProperty("b", "2"), 0x03, field("text/plain"), 0x09, field(0xff));
    const will = bytes(counted(before, 0x18, 0, 0, 0, 0, after), field(ns), field("offline"));
    const device = await open(e1);
    device.write(packet(0x10, field("MQTT"), 5, 0b0000_0110, 0, 0, counted(), field(ns), will));
    await device.next("connack");

    device.drop();

    expect((await watcher.receive()).bytes).toEqual(
      packet(0x30, field(ns), counted(before, after), "offline"),
    );
  });

  for (const [when, willDelay, sessionExpiryInterval] of [
    ["its delay has passed", 1, 3600],
    ["the session expires first", 3600, 1],
    ["the session ends with the connection", 3600, 0],
  ] as const) {
    test(`P6 [MQTT5-3.1.2-8] a delayed will fires when ${when}`, async ({
      connect,
      e1,
      e2,
      ns,
    }) => {
      const watcher = await connect(e2);
      await watcher.subscribe(ns);

      (
        await connect(e1, { will: willOn(ns, willDelay), properties: { sessionExpiryInterval } })
      ).drop();

      expect((await watcher.receive()).text).toBe("offline");
    });
  }

  for (const dropped of [true, false]) {
    for (const [clean, expected] of [
      [false, []],
      [true, ["offline"]],
    ] as const) {
      const title = `${dropped ? "returning" : "taking over"} within the delay ${clean ? "with Clean Start fires" : "cancels"} the will`;
      test(`P6 [MQTT5-3.1.3-9] ${title}`, async ({ connect, e1, e2, ns }) => {
        const watcher = await connect(e2);
        await watcher.subscribe(ns);
        const old = await connect(e1, { clientId: ns, persistent: true, will: willOn(ns, 3000) });

        if (dropped) await old.disconnect({ reasonCode: 0x04 });
        await (await connect(e2, { clientId: ns, persistent: true, clean })).publish(ns, END);

        expect(texts(await watcher.receiveUntil(END))).toEqual(expected);
      });
    }
  }

  test("P6 a cancelled will stays cancelled when its time comes", async ({
    connect,
    e1,
    e2,
    ns,
  }) => {
    const watcher = await connect(e2);
    await watcher.subscribe(ns);
    (await connect(e1, { clientId: ns, persistent: true, will: willOn(ns, 3) })).drop();
    await connect(e2, { clientId: ns, persistent: true });

    // The marker is another will, due later than the cancelled one.
    (await connect(e1, { persistent: true, will: { ...willOn(ns, 4), payload: END } })).drop();

    expect(await watcher.receiveUntil(END)).toEqual([]);
  });
});

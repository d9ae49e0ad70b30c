import { once } from "node:events";
import { describe, expect } from "vitest";
import { WebSocket } from "ws";
import { sharingCluster } from "../support/fixtures.ts";
import { VERSIONS, numbered, texts } from "../support/messages.ts";
import { webSocketUrl } from "../support/transport.ts";

const test = sharingCluster({
  flags: { "allowed-origins": "https://app.example", "max-queued-bytes-total": "4MiB" },
});

const transport = "ws";

describe.for(VERSIONS)("protocol level %i", (version) => {
  for (const frameBytes of [1, 7, Infinity]) {
    test(`[MQTT5-6.0.0-2] packets may be split over, or share, frames of ${frameBytes} bytes`, async ({
      connect,
      open,
      e1,
      e2,
      ns,
    }) => {
      const subscriber = await connect(e2, { version, transport });
      await subscriber.subscribe(ns);
      const client = await open(e1, { version, transport });
      const payloads = numbered(5).map((payload) => payload.repeat(200));
      const stream = Buffer.concat([
        client.encode(client.connectPacket()),
        ...payloads.map((payload) =>
          client.encode({ cmd: "publish", topic: ns, payload, qos: 0, dup: false, retain: false }),
        ),
      ]);

      for (let at = 0; at < stream.length; at += frameBytes)
        client.write(stream.subarray(at, at + frameBytes));

      expect(texts(await subscriber.receiveMany(5))).toEqual(payloads);
    });
  }

  test("MQTT.js over WebSocket exchanges a large message with a TCP client", async ({
    connect,
    connectMqttJs,
    e1,
    e2,
    ns,
  }) => {
    const browser = await connectMqttJs(webSocketUrl(e1), { protocolVersion: version });
    const device = await connect(e2, { version });
    await Promise.all([
      browser.subscribeAsync(`${ns}/up`, { qos: 2 }),
      device.subscribe(`${ns}/down`),
    ]);
    const echo = new Promise<Buffer>((resolve) =>
      browser.once("message", (_, payload) => resolve(payload)),
    );
    const payload = Buffer.alloc(500_000, "firmware");

    await browser.publishAsync(`${ns}/down`, payload, { qos: 2 });
    await device.publish(`${ns}/up`, (await device.receive()).payload, { qos: 2 });

    expect(payload.equals(await echo)).toBe(true);
  });
});

test("P6 a WebSocket that breaks fires its will", async ({ connect, e1, e2, ns }) => {
  const watcher = await connect(e2);
  await watcher.subscribe(ns);

  (await connect(e1, { transport, will: { topic: ns, payload: "offline" } })).drop();

  expect((await watcher.receive()).text).toBe("offline");
});

test("P5 the reason for a disconnection arrives before the WebSocket closes", async ({
  connect,
  e1,
  e2,
  ns,
}) => {
  const old = await connect(e1, { transport, clientId: ns });

  await connect(e2, { clientId: ns });

  expect(await old.ended()).toBe(0x8e);
});

test("[MQTT5-6.0.0-4] [MQTT5-6.0.0-1] the subprotocol is mqtt, and a text frame closes the connection", async ({
  defer,
  open,
  e1,
}) => {
  const socket = new WebSocket(webSocketUrl(e1), ["chat", "mqtt"]);
  defer(() => socket.terminate());
  await once(socket, "open");
  expect(socket.protocol).toBe("mqtt");
  const model = await open(e1);

  socket.send(model.encode(model.connectPacket()), { binary: false });

  const outcomes = ["close", "message"].map((event) => once(socket, event).then(() => event));
  expect(await Promise.race(outcomes)).toBe("close");
});

test("P9 half-received messages share the edge's budget, and the stalest is given up", async ({
  connect,
  defer,
  open,
  e1,
  ns,
}) => {
  const model = await open(e1);
  const start = async (clientId: string) => {
    const socket = new WebSocket(webSocketUrl(e1), "mqtt").on("error", () => {});
    defer(() => socket.terminate());
    await once(socket, "open");
    socket.send(model.encode({ ...model.connectPacket(), clientId }));
    await once(socket, "message");
    return socket;
  };
  /** Once it is answered, the edge has read all that was sent before. */
  const ping = (socket: WebSocket) => {
    socket.ping(Buffer.alloc(125));
    return once(socket, "pong");
  };
  const subscriber = await connect(e1);
  await subscriber.subscribe(ns);
  const payload = Buffer.alloc(3 * 2 ** 20, "firmware");
  const large = model.encode({
    cmd: "publish",
    topic: ns,
    payload,
    qos: 0,
    dup: false,
    retain: false,
  });
  const [idle, stalled, moving] = [
    await start("idle"),
    await start("stalled"),
    await start("moving"),
  ];

  // Neither a finished message nor pings leave anything to count.
  idle.send(large);
  await subscriber.receive();
  for (let count = 0; count < 200; count++) await ping(idle);
  for (const socket of [stalled, moving]) {
    socket.send(large.subarray(0, -1), { fin: false });
    await ping(socket);
  }

  await e1.logged({ clientId: "stalled", reason: "quota_exceeded" });
  moving.send(large.subarray(-1));
  expect(payload.equals((await subscriber.receive()).payload as Buffer)).toBe(true);
  expect(e1.linesLike({ reason: "quota_exceeded" })).toHaveLength(1);
});

test.for(["/", "/ws", "/mqtt/", "/mqtt?token=1", "/topics/a"])(
  "%s upgrades",
  async (path, { connect, e1 }) => {
    expect((await connect(e1, { transport, path })).connack.reasonCode).toBe(0);
  },
);

test("each packet has a frame of its own, whatever its size", async ({
  connect,
  defer,
  open,
  e1,
  ns,
}) => {
  const model = await open(e1, { version: 4 });
  const socket = new WebSocket(webSocketUrl(e1), "mqtt");
  defer(() => socket.terminate());
  const frames: Buffer[] = [];
  socket.on("message", (frame: Buffer) => frames.push(frame));
  await once(socket, "open");
  socket.send(model.encode(model.connectPacket()));
  socket.send(
    model.encode({ cmd: "subscribe", messageId: 1, subscriptions: [{ topic: ns, qos: 0 }] }),
  );
  await expect.poll(() => frames.length).toBe(2);
  // Around each change in how a frame's length is written, and in how a payload is.
  const around = (size: number) => Array.from({ length: 20 }, (_, index) => size - 18 + index);
  const packets = [...around(126), ...around(65_536), 300_000, 1].map((size) => {
    const payload = Buffer.alloc(size, "firmware");
    return model.encode({ cmd: "publish", topic: ns, payload, qos: 0, dup: false, retain: false });
  });
  const publisher = await connect(e1, { version: 4 });

  for (let at = 0; at < packets.length; at += 21) {
    publisher.write(Buffer.concat(packets.slice(at, at + 21)));
    await expect.poll(() => frames.length).toBe(2 + at + 21);
  }

  expect(frames.slice(2).map((frame, index) => frame.equals(packets[index]!))).not.toContain(false);
});

// The origin is only a header: every connection here goes to the edge on loopback.
test("a web page may connect only from loopback or a listed origin", async ({ connect, e1 }) => {
  await connect(e1, { transport, origin: "http://localhost:5173" });
  await connect(e1, { transport, origin: "https://app.example" });

  for (const origin of ["https://other.example", "http://localhost.other.example"]) {
    await expect(connect(e1, { transport, origin })).rejects.toThrow(/response: 403/);
  }
});

import { once } from "node:events";
import { connect as dial } from "node:net";
import { buffer } from "node:stream/consumers";
import { generate } from "mqtt-packet";
import { expect } from "vitest";
import { sharingCluster } from "../support/fixtures.ts";
import { END, numbered, restOfReplay, texts } from "../support/messages.ts";
import { LOOPBACK } from "../support/ports.ts";

const test = sharingCluster();

test.for([1, 2] as const)(
  "a group's member that leaves one QoS %i message unanswered gets all the others",
  async (qos, { connect, e1, e2, ns }) => {
    const member = await connect(e2, {
      persistent: true,
      manualAcks: true,
      onPacket: (packet, client) => {
        if (packet.cmd === "pubrel") client.send({ cmd: "pubcomp", messageId: packet.messageId });
        if (packet.cmd === "publish" && packet.payload.toString() !== "5")
          client.acknowledge(packet);
      },
    });
    await member.subscribe(`$share/g/${ns}`, { qos });

    await (await connect(e1)).publishAll(ns, numbered(600), { qos });

    await expect.poll(() => texts(member.messages).length).toBe(600);
  },
);

test("the window grows for a 3.1.1 client that keeps up from far away", async ({
  connect,
  e1,
  ns,
}) => {
  const ROUND_TRIP_MS = 600;
  let [inflight, inflightPeak] = [0, 0];
  const device = await connect(e1, {
    version: 4,
    manualAcks: true,
    onPacket: (packet, client) => {
      if (packet.cmd !== "publish") return;
      inflightPeak = Math.max(inflightPeak, ++inflight);
      setTimeout(() => {
        inflight--;
        if (!client.closed) client.acknowledge(packet);
      }, ROUND_TRIP_MS);
    },
  });
  await device.subscribe(ns);

  await (await connect(e1)).publishAll(ns, numbered(200));

  await device.receiveMany(200);
  expect(inflightPeak).toBeGreaterThan(20);
});

test("a resend brings no newer value of a topic that the session has left", async ({
  connect,
  e1,
  ns,
}) => {
  const own = { clientId: ns, persistent: true };
  const publisher = await connect(e1);
  await publisher.publish(ns, "old", { retain: true });
  const first = await connect(e1, { ...own, manualAcks: true });
  await first.subscribe(ns);
  await first.receive();
  await first.unsubscribe(ns);
  await first.disconnect();
  await publisher.publish(ns, "new", { retain: true });

  const device = await connect(e1, own);

  expect(texts(await restOfReplay(device, publisher))).toEqual(["old"]);
});

test("a large replayed message is resent as it was", async ({ connect, e1, e2, ns }) => {
  const own = { clientId: ns, persistent: true };
  const publisher = await connect(e1);
  const large = "x".repeat(publisher.connack.properties!.maximumPacketSize! > 4e6 ? 3e6 : 9e5);
  await publisher.publish(ns, large, { retain: true });
  const first = await connect(e1, { ...own, manualAcks: true });
  await first.subscribe(ns);
  await first.receive();
  await first.disconnect();
  await publisher.publish(ns, END, { retain: true });

  const resent = await (await connect(e2, own)).receiveUntil(END);

  expect(resent.map(({ text }) => text.length)).toEqual([large.length]);
});

const publish = { cmd: "publish", topic: "half", payload: "x", qos: 1, messageId: 7 };

test.for([
  {
    what: "PUBLISH and DISCONNECT",
    packets: [publish, { cmd: "disconnect" }],
    answers: "40020007",
  },
  { what: "PINGREQ", packets: [{ cmd: "pingreq" }], answers: "d000" },
  {
    what: "PUBLISH and PUBREL",
    packets: [
      { ...publish, qos: 2 },
      { cmd: "pubrel", messageId: 7 },
    ],
    answers: "5002000770020007",
  },
])("CONNECT, $what are answered after the sending half is shut", async (row, { e1, ns }) => {
  const socket = dial({ host: LOOPBACK, port: e1.port, allowHalfOpen: true });
  await once(socket, "connect");
  const packets = [{ cmd: "connect", clientId: ns, clean: true }, ...row.packets];

  socket.end(Buffer.concat(packets.map((packet) => generate(packet))));

  expect((await buffer(socket)).toString("hex")).toBe(`20020000${row.answers}`);
});

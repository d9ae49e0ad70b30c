import { connect as connectTcp } from "node:net";
import { expect, onTestFinished } from "vitest";
import { bytes, field, packet } from "../support/bytes.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { LOOPBACK } from "../support/ports.ts";

const test = sharingCluster();

const connect31 = (id: string, flags: number, first = 0x10) =>
  packet(first, field("MQIsdp"), 3, flags, 0, 60, field(id));

/** A codec would tidy what is sent, and hide what is wrong in what comes back. */
function rawClient({ port }: { port: number }) {
  const socket = connectTcp(port, LOOPBACK);
  onTestFinished(() => void socket.destroy());
  let received = "";
  socket.on("data", (chunk: Buffer) => (received += chunk.toString("hex")));
  return async (sent: Buffer, expected: Buffer) => {
    socket.write(sent);
    await expect.poll(() => received).toBe(expected.toString("hex"));
    received = "";
  };
}

const ACCEPTED = packet(0x20, 0, 0);

test("a 3.1 device with every unused bit wrong is served", async ({ e1, ns }) => {
  const exchange = rawClient(e1);
  await exchange(connect31(ns, 0xeb, 0x1a), ACCEPTED);
  await exchange(packet(0x80, 0, 1, field(`${ns}/in`), 0xfd), packet(0x90, 0, 1, 1));
  await exchange(packet(0x82, 0, 2), packet(0x90, 0, 2));
  await exchange(packet(0x34, field(`${ns}/out`), 0, 3), packet(0x50, 0, 3));
  await exchange(packet(0x60, 0, 3), packet(0x70, 0, 3));
  await exchange(packet(0xa1, 0, 4, field(`${ns}/in`)), packet(0xb0, 0, 4));
  await exchange(packet(0xa2, 0, 5), packet(0xb0, 0, 5));
  await exchange(bytes(packet(0xd0), packet(0xc2)), packet(0xd0));
});

test("a 3.1 device that resumes is not sent Session Present, which it does not know", async ({
  e1,
  ns,
}) => {
  await rawClient(e1)(connect31(ns, 0), ACCEPTED);
  await rawClient(e1)(connect31(ns, 0), ACCEPTED);
});

test("DUP at QoS 0 reaches no subscriber, on either edge", async ({ e1, e2, ns }) => {
  const readers = [rawClient(e1), rawClient(e2)];
  for (const exchange of readers) {
    await exchange(packet(0x10, field("MQTT"), 4, 2, 0, 60, field("")), ACCEPTED);
    await exchange(packet(0x82, 0, 1, field(ns), 0), packet(0x90, 0, 1, 0));
  }
  const run = (...firstBytes: number[]) =>
    bytes(...firstBytes.map((first, at) => packet(first, field(ns), at)));

  await rawClient(e1)(bytes(connect31(ns, 0x0a), run(0x30, 0x38, 0x30)), ACCEPTED);

  for (const exchange of readers) await exchange(bytes(), run(0x30, 0x30, 0x30));
});

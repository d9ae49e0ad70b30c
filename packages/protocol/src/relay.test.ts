import fc from "fast-check";
import { expect, test } from "vitest";
import { ByteReader } from "./byte-reader.ts";
import { ByteWriter } from "./byte-writer.ts";
import {
  anyPublish,
  anyVersion,
  bytes,
  connected,
  contentOf,
  messageOf,
  NOW_MS,
  oracleEncode,
  SEEDED,
  verdict,
} from "./packets.testing.ts";
import { readRelayed, relayVersion, writeRelayed } from "./relay.ts";

test("a relayed packet gives the same message, whenever it is read", () => {
  let relayedCount = 0;
  const run = fc.property(anyPublish, anyVersion, (packet, version) => {
    const message = messageOf(oracleEncode(packet, version), version);
    const relayedAs = relayVersion(message);
    if (relayedAs === undefined) return;
    relayedCount++;
    const writer = new ByteWriter();
    writeRelayed(writer, message);
    writer.u8(0xff);
    const reader = new ByteReader(writer.take());

    expect(contentOf(readRelayed(reader, relayedAs, NOW_MS + 5000))).toEqual(contentOf(message));
    expect(reader.remaining).toBe(1);
  });
  fc.assert(run, SEEDED);
  expect(relayedCount).toBeGreaterThan(SEEDED.numRuns / 2);
});

test.each([
  ["an expiry interval", "30 {'a' {02 00000009}}"],
  ["a topic alias", "30 {'a' {23 0001}}"],
])("a packet with %s is not relayed", (_, packet) => {
  expect(relayVersion(messageOf(packet))).toBeUndefined();
});

test("the packets of one chunk are relayed without a copy", () => {
  const chunk = bytes("30 {'a' 01} 32 {'b' 0001 02}");
  const writer = new ByteWriter();

  for (const message of connected(4).send(chunk).messages) writeRelayed(writer, message);

  expect(writer.take()).toBe(chunk);
});

test("a packet that is cut short anywhere is refused", () => {
  const packet = bytes("32 {'a' 0001 {03 'x'} ff}");
  for (let size = 1; size < packet.length; size++) {
    const reader = new ByteReader(packet, 0, size);
    expect(verdict(() => readRelayed(reader, 5, NOW_MS))).toBe("malformed_packet");
  }
});

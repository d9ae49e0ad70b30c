import fc from "fast-check";
import { expect, test } from "vitest";
import { decodeMessage, encodeMessage } from "./message-codec.ts";
import {
  anyPublish,
  anyVersion,
  bytes,
  contentOf,
  messageOf,
  oracleEncode,
  SEEDED,
  verdict,
} from "./packets.testing.ts";

const EXPIRING = "0b 4278bcfe58b28000 05 02 'a/b' 02 00000009 0102";

// Stores hold these bytes. If they change, this release cannot read what earlier ones wrote.
test.each([
  ["30 {'a' {}}", "00 00 00 'a'"],
  ["34 {'a' 0001 {03 'x'} ff}", "04 04 01 'a' 03 'x' ff"],
  ["33 {'a/b' 0001 {02 00000009} 0102}", EXPIRING],
])("%s is stored as %s", (packet, stored) => {
  expect(encodeMessage(messageOf(packet))).toEqual(bytes(stored));
  expect(contentOf(decodeMessage(bytes(stored)))).toEqual(contentOf(messageOf(packet)));
});

test("any message survives encoding", () => {
  fc.assert(
    fc.property(anyPublish, anyVersion, (packet, version) => {
      const message = messageOf(oracleEncode(packet, version), version);
      expect(contentOf(decodeMessage(encodeMessage(message)))).toEqual(contentOf(message));
    }),
    { ...SEEDED, numRuns: 100 },
  );
});

test("a record that is cut short anywhere is refused", () => {
  const stored = bytes(EXPIRING);
  for (let size = 0; size < stored.length; size++) {
    expect(verdict(() => decodeMessage(stored.subarray(0, size)))).toBe("malformed_packet");
  }
});

test.each([
  ["an unknown flag", "10 00 00 'a'"],
  ["QoS 3", "06 00 00 'a'"],
  ["an empty topic", "00 00 00 ''"],
  ["a wildcard", "00 00 00 '#'"],
  ["a topic alias", "00 03 00 'a' 23 0001"],
  ["an interval but no time", "00 05 00 'a' 02 00000009"],
  ["a time but no interval", "08 4278bcfe58b28000 00 00 'a'"],
  ["a time that is not a number", "08 7ff8000000000000 05 00 'a' 02 00000009"],
  ["bytes after the payload", "00 00 00 'a' ff"],
])("a record with %s is refused", (_, stored) => {
  expect(verdict(() => decodeMessage(bytes(stored)))).not.toBe("ok");
});

import { expect, test } from "vitest";
import { ByteReader } from "./byte-reader.ts";
import { ByteWriter } from "./byte-writer.ts";
import {
  bytes,
  chunksOf,
  connected,
  connectOf,
  NOW_MS,
  Recorder,
  verdict,
} from "./packets.testing.ts";
import { readRelayed, writeRelayed } from "./relay.ts";

const hex = (byte: number): string => byte.toString(16).padStart(2, "0");

test.for([
  [0x40, "{0001}"],
  [0x50, "{0001}"],
  [0x62, "{0001}"],
  [0x70, "{0001}"],
  [0x82, "{0001 'a' 01}"],
  [0xa2, "{0001 'a'}"],
  [0xc0, "{}"],
  [0xe0, "{}"],
] as const)(
  "the flags of first byte %i mean nothing in 3.1, and are fixed in 3.1.1",
  ([right, body]) => {
    const { calls } = connected(3).send(hex(right) + body);
    expect(calls).toHaveLength(1);
    for (let flip = 1; flip < 16; flip++) {
      const packet = hex(right ^ flip) + body;
      expect(connected(3).send(packet).calls).toEqual(calls);
      expect(verdict(() => connected(4).send(packet))).toBe("malformed_packet");
    }
  },
);

const NOBODY = { will: undefined, username: undefined, password: undefined };

test.for([
  ["flags in the fixed header", "1f", "02", "", NOBODY],
  ["the reserved flag", "10", "03", "", NOBODY],
  ["will QoS with no will", "10", "0a", "", NOBODY],
  ["will QoS 3 and retain with no will", "10", "3a", "", NOBODY],
  ["a user name flag with no field", "10", "82", "", NOBODY],
  ["a password flag with no field", "10", "42", "", NOBODY],
  ["both with no field", "10", "c2", "", NOBODY],
  ["a user name's length alone", "10", "82", "0005", NOBODY],
  ["a user name that is not text", "10", "82", "0001 ff", NOBODY],
  ["a user name and no password", "10", "c2", "'u'", { ...NOBODY, username: "u" }],
] as const)("CONNECT may have %s in 3.1 alone", ([, first, flags, rest, expected]) => {
  const packet = (protocol: string, properties = ""): string =>
    `${first} {${protocol} ${flags} 003c ${properties} 'id' ${rest}}`;
  expect(connectOf(packet("'MQIsdp' 03"))).toMatchObject(expected);
  for (const strict of [packet("'MQTT' 04"), packet("'MQTT' 05", "{}")]) {
    expect(verdict(() => new Recorder().send(strict))).toBe("malformed_packet");
  }
});

test.for([
  ["a will at QoS 3", "1e 003c 'id' 't' 'p'"],
  ["a will flag with no will", "06 003c 'id'"],
  ["a password with no user name", "42 003c 'id' 'p'"],
  ["half a password", "c2 003c 'id' 'u' 0005 70"],
  ["a field with no flag", "02 003c 'id' 'u'"],
] as const)("CONNECT may not have %s, even in 3.1", ([, rest]) => {
  expect(verdict(() => new Recorder().send(`10 {'MQIsdp' 03 ${rest}}`))).toBe("malformed_packet");
});

test.for([
  ["unused bits beside a requested QoS", "82 {0001 'a' fd}", "82 {0001 'a' 01}"],
  ["bytes after an acknowledgement", "40 {0001 80}", "40 {0001}"],
  ["bytes in PINGREQ", "c0 {00}", "c0 {}"],
  ["a server's answers", "d0 {} 90 {0001 00} b0 {0001} c0 {}", "c0 {}"],
] as const)("%s are passed over in 3.1 alone", ([, sent, meant]) => {
  expect(connected(3).send(sent).calls).toEqual(connected(4).send(meant).calls);
  expect(verdict(() => connected(4).send(sent))).not.toBe("ok");
});

test.for(["36 {'a' 0001}", "32 {'a' 0000}", "82 {0001 'a' 03}", "20 {0000}", "f0 {}", "00 {}"])(
  "%s is refused even in 3.1",
  (packet) => expect(verdict(() => connected(3).send(packet))).not.toBe("ok"),
);

test.for([1, 100])("DUP at QoS 0 is not relayed, from chunks of %i bytes", (size) => {
  const client = connected(3);
  for (const chunk of chunksOf(bytes("39 {'a' 01}"), [size])) client.send(chunk);
  const writer = new ByteWriter();
  writeRelayed(writer, client.messages[0]!);
  const relayed = writer.take();

  expect(relayed).toEqual(bytes("31 {'a' 01}"));
  expect(readRelayed(new ByteReader(relayed), 4, NOW_MS).retain).toBe(true);
});

import fc from "fast-check";
import type { IPublishPacket } from "mqtt-packet";
import { describe, expect, test } from "vitest";
import { ByteReader } from "./byte-reader.ts";
import { ByteWriter } from "./byte-writer.ts";
import { readMessage, writeMessage } from "./message-codec.ts";
import type { Message } from "./message.ts";
import { PacketEncoder } from "./packet-encoder.ts";
import {
  anyChunking,
  anyPacketId,
  anyPublish,
  anyQoS,
  anyVersion,
  bytes,
  chunksOf,
  CONNECT,
  connected,
  connectOf,
  messageOf,
  NOW_MS,
  oracleDecode,
  oracleEncode,
  propertiesOf,
  SEEDED,
  verdict,
} from "./packets.testing.ts";
import { PublishReader } from "./publish-reader.ts";

function encoderWith(properties: string, aliasMax = 8): PacketEncoder {
  return new PacketEncoder(connectOf(`10 {'MQTT' 05 02 0000 {${properties}} 'id'}`), aliasMax);
}

/** The packet for a plain QoS 0 delivery, or undefined if the encoder declines. */
function deliver(encoder: PacketEncoder, message: Message, nowMs = NOW_MS): Buffer | undefined {
  const writer = new ByteWriter();
  const isSent = encoder.publish(writer, message, 0, false, 0, false, [], nowMs);
  expect(writer.size > 0).toBe(isSent);
  return isSent ? writer.take() : undefined;
}

const DETOURS = {
  none: (message: Message) => message,
  kept: (message: Message) => message.detached(),
  linked: (message: Message) => {
    const writer = new ByteWriter();
    writer.u8(0);
    writeMessage(writer, message);
    return readMessage(new ByteReader(writer.take(), 1));
  },
};

test("packets from mqtt-packet, in any chunks, are delivered as it would encode them", () => {
  const anyDelivery = fc.record({
    sent: anyPublish,
    detour: fc.constantFrom("none", "none", "kept", "linked"),
    qos: fc.oneof(fc.constant(0), anyQoS),
    retain: fc.boolean(),
    dup: fc.boolean(),
    packetId: anyPacketId,
    ids: fc.oneof(fc.constant([]), fc.subarray([1, 200, 0x0fff_ffff])),
    waitedMs: fc.constantFrom(0, 999, 2500),
  });
  const anyRun = fc.array(anyDelivery, { minLength: 1 });
  fc.assert(
    fc.property(anyVersion, anyVersion, anyRun, anyChunking, (from, to, deliveries, sizes) => {
      const publisher = connected(from);
      const data = Buffer.concat(deliveries.map(({ sent }) => oracleEncode(sent, from)));
      for (const chunk of chunksOf(data, sizes)) publisher.send(chunk);
      expect(publisher.calls.map(([, , packetId]) => packetId)).toEqual(
        deliveries.map(({ sent }) => (sent.qos === 0 ? 0 : sent.messageId)),
      );

      const encoder = new PacketEncoder(connectOf(CONNECT[to]), 8);
      const writer = new ByteWriter();
      const expected = deliveries.map((delivery, index) => {
        const { sent, qos, retain, dup, packetId, ids, waitedMs } = delivery;
        const message = DETOURS[delivery.detour](publisher.messages[index]);
        expect([message.topic, message.qos, message.retain]).toEqual([
          sent.topic,
          sent.qos,
          sent.retain,
        ]);
        encoder.publish(writer, message, qos, retain, packetId, dup, ids, NOW_MS + waitedMs);

        const properties = {
          ...(ids.length > 0 && { subscriptionIdentifier: [...ids] }),
          ...(from === 5 && sent.properties),
        };
        if (properties.messageExpiryInterval) {
          properties.messageExpiryInterval -= Math.floor(waitedMs / 1000);
        }
        const flags = { qos, retain, dup: dup && qos > 0 };
        return oracleEncode({ ...sent, ...flags, messageId: packetId, properties }, to);
      });
      expect(writer.take().toString("hex")).toBe(Buffer.concat(expected).toString("hex"));
    }),
    { ...SEEDED, numRuns: 500 },
  );
});

test.each([
  [4, "30 {'a' 01} 30 {'b' 02}"],
  [5, "30 {'a' {26 'k' 'v' 02 00000009} 01} 30 {'b' {} 02}"],
] as const)(
  "unchanged packets of level %i are forwarded as the very same bytes",
  (version, source) => {
    const chunk = bytes(source);
    const encoder = new PacketEncoder(connectOf(CONNECT[version]), 8);
    const writer = new ByteWriter();
    for (const message of connected(version).send(chunk).messages) {
      encoder.publish(writer, message, 0, false, 0, false, [], NOW_MS);
    }
    expect(writer.take()).toBe(chunk);
  },
);

test("a padded length is not passed on", () => {
  const message = messageOf("30 8300 'a'", 4);
  expect(deliver(new PacketEncoder(connectOf(CONNECT[4]), 0), message)).toEqual(bytes("30 {'a'}"));
  expect(deliver(encoderWith(""), message)).toEqual(bytes("30 {'a' {}}"));
});

test("a remembered topic is checked again under a stricter limit", () => {
  expect(verdict(() => connected(4).send("30 {'a/b/c'}"))).toBe("ok");
  expect(verdict(() => connected(4, { topicLevelsMax: 2 }).send("30 {'a/b/c'}"))).toBe(
    "topic_name_invalid",
  );
});

test.each([
  ["stands within its first second", 999, "0000000a"],
  ["[MQTT5-3.3.2-6] loses the seconds waited", 4000, "00000006"],
  ["stops at 0", 60_000, "00000000"],
  ["does not grow on a clock that is behind", -5000, "0000000a"],
])("the expiry interval %s", (_, waitedMs, interval) => {
  const message = messageOf("30 {'a' {03 'x' 02 0000000a 01 01} ff}");
  expect(deliver(encoderWith(""), message, NOW_MS + waitedMs)).toEqual(
    bytes(`30 {'a' {03 'x' 02 ${interval} 01 01} ff}`),
  );
});

describe("a client's aliases", () => {
  test("are set, used, replaced and left out of the properties", () => {
    const { messages } = connected(5)
      .send(`30 {'a' {23 0001}} 30 {'' {03 'x' 23 0001 02 00000005} ff}
      30 {'b' {23 0001}} 32 {'' 0001 {02 00000007 23 0001}}`);
    expect(messages.map((each) => [each.topic, propertiesOf(each), each.expiresAtMs])).toEqual([
      ["a", bytes(""), 0],
      ["a", bytes("03 'x' 02 00000005"), NOW_MS + 5000],
      ["b", bytes(""), 0],
      ["b", bytes("02 00000007"), NOW_MS + 7000],
    ]);
    expect(deliver(encoderWith(""), messages[1])).toEqual(
      bytes("30 {'a' {03 'x' 02 00000005} ff}"),
    );
  });

  test("hold a bounded amount of text, however often they are replaced", () => {
    const client = connected(5);
    const set = (alias: number) => () =>
      client.send(`30 {'${"t".repeat(60_000)}' {23 000${alias}}}`);
    expect([1, 1, 1, 2, 3, 4].map((alias) => verdict(set(alias)))).toEqual(Array(6).fill("ok"));
    expect(verdict(set(5))).toBe("quota_exceeded");
  });
});

describe("our aliases", () => {
  test.each([
    ["[MQTT5-3.3.2-11] the client's", "22 0002", 8],
    ["our own", "22 0008", 2],
  ])("are assigned on first delivery, up to %s maximum", (_, properties, aliasMax) => {
    const encoder = encoderWith(properties, aliasMax);
    const packets = [..."abacbc"].map((topic) => deliver(encoder, messageOf(`30 {'${topic}' {}}`)));
    expect(packets).toEqual(
      ["'a' {23 0001}", "'b' {23 0002}", "'' {23 0001}", "'c' {}", "'' {23 0002}", "'c' {}"].map(
        (body) => bytes(`30 {${body}}`),
      ),
    );
  });

  test("are not spent on a packet that is not sent, or that fits only without", () => {
    const encoder = encoderWith("22 0008 27 0000000d");
    const send = (payload: string) => deliver(encoder, messageOf(`30 {'abcd' {} ${payload}}`));
    expect(send("0102030405")).toBeUndefined();
    expect(send("01020304")).toEqual(bytes("30 {'abcd' {} 01020304}"));
    expect(send("01")).toEqual(bytes("30 {'abcd' {23 0001} 01}"));
    expect(send("0102030405")).toEqual(bytes("30 {'' {23 0001} 0102030405}"));
  });

  test("[MQTT5-3.1.2-24] never take a packet over the limit, nor lose one that would fit", () => {
    fc.assert(
      fc.property(fc.array(anyPublish), fc.integer({ min: 5, max: 600 }), (packets, sizeMax) => {
        const encoder = encoderWith(`22 0003 27 ${sizeMax.toString(16).padStart(8, "0")}`);
        const aliases = new Map<number | undefined, string>();
        for (const packet of packets) {
          const plain = oracleEncode({ ...packet, qos: 0 }, 5);
          const delivered = deliver(encoder, messageOf(plain));
          if (delivered === undefined) {
            expect(plain.length).toBeGreaterThan(sizeMax);
            continue;
          }
          expect(delivered.length).toBeLessThanOrEqual(sizeMax);
          const [{ topic, properties }] = oracleDecode(delivered, 5) as IPublishPacket[];
          if (topic !== "") aliases.set(properties?.topicAlias, topic);
          expect(aliases.get(properties?.topicAlias)).toBe(packet.topic);
        }
      }),
      SEEDED,
    );
  });
});

test("fits foretells what publish does, with aliases and without", () => {
  const delivery = fc.tuple(
    fc.constantFrom("a", "a/longer/topic", "another/long/topic"),
    fc.nat(30),
    anyQoS,
    fc.subarray([1, 300]),
  );
  const outcomes = new Set<boolean>();
  fc.assert(
    fc.property(fc.nat(2), fc.array(delivery, { size: "medium" }), (aliasMax, deliveries) => {
      const encoder = encoderWith("27 00000020 22 0008", aliasMax);
      for (const [topic, size, qos, ids] of deliveries) {
        const message = messageOf(`30 {'${topic}' {} ${"00".repeat(size)}}`);
        const fits = encoder.fits(message, qos, ids);
        expect(encoder.publish(new ByteWriter(), message, qos, false, 7, false, ids, NOW_MS)).toBe(
          fits,
        );
        outcomes.add(fits);
      }
    }),
    SEEDED,
  );
  expect(outcomes.size).toBe(2);
});

test("a connection's last topic stands only for the very same bytes", () => {
  const topics = ["a/b", "a/b", "b/b", "a/c", "é", "é"];
  const reader = new PublishReader({ topicLevelsMax: 8, topicAliasMaximum: 0 });
  const topicOf = (source: string) =>
    reader.read(new ByteReader(bytes(source), 2), 0, false, NOW_MS).topic;
  expect(topics.map((topic) => topicOf(`30 {'${topic}'}`))).toEqual(topics);
  expect(() => topicOf("30 {0001 e9}")).toThrow(/UTF-8/);
});

import { describe, expect, test } from "vitest";
import { bytes, connected, Recorder, verdict } from "./packets.testing.ts";
import { FILTERS_PER_PACKET_MAX, type Subscribe } from "./subscribe.ts";
import type { ProtocolVersion } from "./wire.ts";

const MALFORMED = "malformed_packet";
const VIOLATION = "protocol_error";

const rules: Record<string, [rule: string, ProtocolVersion, packets: string, verdict: string][]> = {
  "the fixed header": [
    ["type 0 is reserved", 5, "00 {}", MALFORMED],
    ["[MQTT5-3.1.0-2] CONNECT comes once", 5, "10", VIOLATION],
    ["CONNACK is the server's", 4, "20 {00 00}", VIOLATION],
    ["SUBACK is the server's", 4, "90 {0001 00}", VIOLATION],
    ["UNSUBACK is the server's", 4, "b0 {0001}", VIOLATION],
    ["PINGRESP is the server's", 4, "d0 {}", VIOLATION],
    ["AUTH is never expected", 5, "f0 {}", VIOLATION],
    ["[MQTT5-2.1.3-1] reserved flags are fixed", 5, "c1 {}", MALFORMED],
    ["PINGREQ is empty", 5, "c0 {00}", MALFORMED],
    ["a length has at most four bytes", 4, "30 80808080", MALFORMED],
    ["[MQTT5-1.5.5-1] a length is not padded", 5, "c0 8000", MALFORMED],
    ["but may be in 3.1.1", 4, "c0 8000", "ok"],
    ["MQTT 3.1 may set DUP on a resend", 3, "6a {0001} 8a {0001 'a' 00} aa {0001 'a'}", "ok"],
    ["3.1.1 may not", 4, "6a {0001}", MALFORMED],
  ],
  PUBLISH: [
    ["[MQTT5-3.3.1-4] QoS is not 3", 5, "36 {'a' 0001 {}}", MALFORMED],
    ["[MQTT5-3.3.1-2] DUP is not set at QoS 0", 5, "38 {'a' {}}", MALFORMED],
    ["DUP may be set at QoS 1", 5, "3a {'a' 0001 {}}", "ok"],
    ["[MQTT5-2.2.1-3] the identifier is not 0", 4, "32 {'a' 0000}", VIOLATION],
    ["the topic is not empty", 4, "30 {''}", VIOLATION],
    ["[MQTT5-3.3.2-2] the topic has no wildcard", 4, "30 {'a/+'}", "topic_name_invalid"],
    ["nor a control character", 4, "30 {'a\t'}", "topic_name_invalid"],
    ["nor too many levels", 4, "30 {'a/b/c/d/e'}", "topic_name_invalid"],
    ["[MQTT5-1.5.4-2] nor U+0000", 4, "30 {0001 00}", MALFORMED],
    ["[MQTT5-1.5.4-1] nor a surrogate", 4, "30 {0003 eda080}", MALFORMED],
    ["[MQTT5-1.5.4-1] nor an overlong slash", 4, "30 {0002 c0af}", MALFORMED],
    ["the topic ends within its packet", 4, "30 {0003 61} c0 {}", MALFORMED],
    ["a property ends within its block", 5, "30 {'a' {02 00} 000000}", MALFORMED],
    ["the block ends within its packet", 5, "30 {'a' 02} 0101", MALFORMED],
    ["[MQTT5-3.3.2-8] an alias is not 0", 5, "30 {'a' {23 0000}}", "topic_alias_invalid"],
    ["an alias may be our maximum", 5, "30 {'a' {23 0008}}", "ok"],
    ["[MQTT5-3.3.2-9] but no more", 5, "30 {'a' {23 0009}}", "topic_alias_invalid"],
    ["an alias is set before it is used", 5, "30 {'' {23 0001}}", VIOLATION],
  ],
  "an acknowledgement": [
    ["has an identifier", 4, "40 {0000}", VIOLATION],
    ["has no reason before MQTT 5", 4, "40 {0001 00}", MALFORMED],
    ["may explain itself in MQTT 5", 5, "50 {0001 97 {1f 'full'}}", "ok"],
    ["ends with its properties", 5, "40 {0001 00 {} 00}", MALFORMED],
    ["may be PUBCOMP for an unknown identifier", 5, "70 {0001 92}", "ok"],
    ["may not be PUBACK for one", 5, "40 {0001 92}", VIOLATION],
    ["may not be PUBREL for no subscribers", 5, "62 {0001 10}", VIOLATION],
  ],
  SUBSCRIBE: [
    ["[MQTT5-3.8.3-2] has a filter", 5, "82 {0001 {}}", VIOLATION],
    ["has options", 4, "82 {0001 'a'}", MALFORMED],
    ["has a valid filter", 4, "82 {0001 'a/#/b' 00}", "topic_filter_invalid"],
    ["does not ask for QoS 3", 4, "82 {0001 'a' 03}", VIOLATION],
    ["has no MQTT 5 option in 3.1.1", 4, "82 {0001 'a' 04}", MALFORMED],
    ["[MQTT5-3.8.3-5] has no reserved option", 5, "82 {0001 {} 'a' 40}", MALFORMED],
    ["has no Retain Handling 3", 5, "82 {0001 {} 'a' 30}", VIOLATION],
    ["[MQTT5-3.8.3-4] shares without No Local", 5, "82 {0001 {} '$share/g/a' 04}", VIOLATION],
  ],
  UNSUBSCRIBE: [
    ["[MQTT5-3.10.3-2] has a filter", 4, "a2 {0001}", VIOLATION],
    ["has a valid filter", 4, "a2 {0001 'a+'}", "topic_filter_invalid"],
    ["may name one that was too deep", 4, "a2 {0001 'a/b/c/d/e'}", "ok"],
  ],
  DISCONNECT: [
    ["is empty before MQTT 5", 4, "e0 {00}", MALFORMED],
    ["has no reason that is the server's", 5, "e0 {8e}", VIOLATION],
    ["may repeat an expiry of 0", 5, "e0 {00 {11 00000000}}", "ok"],
    ["may not raise it", 5, "e0 {00 {11 00000001}}", VIOLATION],
  ],
};

for (const [subject, rows] of Object.entries(rules)) {
  describe(subject, () => {
    for (const [rule, version, packets, expected] of rows) {
      test(rule, () => expect(verdict(() => connected(version).send(packets))).toBe(expected));
    }
  });
}

test("each packet reaches its own handler with its fields", () => {
  const client = new Recorder().connect("10 {'MQTT' 05 02 0000 {11 00000001} 'id'}");
  client.send(`40 {0001} 50 {0002 87} 62 {0003} 70 {ffff 00 {}} c0 {} a2 {0005 {} 'a' '$share/g/b'}
    e0 {04 {11 00000009}}`);
  expect(client.calls).toEqual([
    ["onPuback", 1, 0],
    ["onPubrec", 2, 0x87],
    ["onPubrel", 3],
    ["onPubcomp", 0xffff],
    ["onPingreq"],
    ["onUnsubscribe", { packetId: 5, texts: ["a", "$share/g/b"] }],
    ["onDisconnect", { reason: 4, sessionExpirySeconds: 9 }],
  ]);
});

test("SUBSCRIBE gives each filter's options, and refuses a deep one alone", () => {
  const client = connected(5).send("82 {0007 {0b 8001} 'a/+' 2d '$share/g/b' 02 'a/b/c/d/e' 00}");
  const plain = { noLocal: false, retainAsPublished: false, retainHandling: 0 };
  expect(client.calls[0][1]).toEqual({
    packetId: 7,
    subscriptionId: 128,
    requests: [
      {
        text: "a/+",
        filter: "a/+",
        qos: 1,
        noLocal: true,
        retainAsPublished: true,
        retainHandling: 2,
      },
      { text: "$share/g/b", filter: "b", shareName: "g", qos: 2, ...plain },
      { text: "a/b/c/d/e", filter: "a/b/c/d/e", qos: 0, refusal: 0x8f, ...plain },
    ],
  });
});

test("a bridge gets No Local and Retain As Published, except in a share group", () => {
  const bridge = new Recorder().connect("10 {'MQTT' 84 02 0000 'id'}");
  bridge.send("82 {0001 '#' 01 '$share/g/a' 01}");
  expect((bridge.calls[0][1] as Subscribe).requests).toMatchObject([
    { noLocal: true, retainAsPublished: true },
    { noLocal: false, retainAsPublished: false },
  ]);
});

test("the filters in one packet are bounded", () => {
  const subscribe = (count: number): Buffer => {
    const length = 2 + 4 * count;
    const header = Buffer.of(0x82, length | 0x80, (length >> 7) | 0x80, length >> 14, 0, 1);
    return Buffer.concat([header, Buffer.alloc(4 * count, bytes("'a' 00"))]);
  };
  expect(verdict(() => connected(4).send(subscribe(FILTERS_PER_PACKET_MAX)))).toBe("ok");
  expect(verdict(() => connected(4).send(subscribe(FILTERS_PER_PACKET_MAX + 1)))).toBe(
    "quota_exceeded",
  );
});

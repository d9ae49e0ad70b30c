import { expect, test } from "vitest";
import { createMessage, type MessageFields } from "./create-message.ts";
import { bytes, contentOf, messageOf, NOW_MS, verdict } from "./packets.testing.ts";

const PLAIN: MessageFields = { topic: "a", payload: "", qos: 0, retain: false };

test("the size counts the topic, the properties and the payload", () => {
  expect(messageOf("32 {'é' 0001 {01 01} 010203}")).toMatchObject({ size: 7, payloadSize: 3 });
});

test.each([
  ["no interval", "", 1e12, false],
  ["10 s", "02 0000000a", 9999, false],
  ["10 s", "02 0000000a", 10_000, true],
  ["0 s", "02 00000000", 999, false],
  ["0 s", "02 00000000", 1000, true],
])("with %s (%s), after %i ms it has expired: %s", (_, properties, waitedMs, expected) => {
  expect(messageOf(`30 {'a' {${properties}}}`).isExpired(NOW_MS + waitedMs)).toBe(expected);
});

test("a detached message says the same from a buffer of its own", () => {
  const message = messageOf("33 {'a' 0001 {02 0000000a} 0102}");
  const detached = message.detached();
  expect(contentOf(detached)).toEqual(contentOf(message));
  expect(detached.bytes.buffer.byteLength).toBe(2 + message.size);
  expect(detached.detached()).toBe(detached);
});

test("a message that never expires has nothing to restart", () => {
  const message = createMessage(PLAIN, NOW_MS);
  expect(message.restartedAt(NOW_MS + 1000)).toBe(message);
});

test("a user property is found by name, first value first", () => {
  const message = messageOf(
    "30 {'a' {03 'k' 26 'j' 'k' 26 'k' 'é' 26 'k' 'later'} 26 'x' 'payload'}",
  );
  expect(["k", "x"].map((name) => message.userProperty(name))).toEqual(["é", undefined]);
});

test("a created message is the one that a PUBLISH would give", () => {
  const properties = {
    payloadFormatIndicator: true,
    messageExpiryInterval: 9,
    contentType: "",
    responseTopic: "reply",
    correlationData: bytes("00ff"),
    userProperties: [
      ["k", "2"],
      ["k", "1"],
    ] as const,
  };
  const created = createMessage(
    { topic: "é", payload: "!", qos: 1, retain: true, properties },
    NOW_MS,
  );
  const published = messageOf(
    "33 {'é' 0001 {01 01 02 00000009 03 '' 08 'reply' 09 0002 00ff 26 'k' '2' 26 'k' '1'} 21}",
  );
  expect(contentOf(created)).toEqual(contentOf(published));
});

test.each<[string, Partial<MessageFields>, string]>([
  ["a wildcard", { topic: "#" }, "topic_name_invalid"],
  ["a wildcard to reply to", { properties: { responseTopic: "+" } }, "protocol_error"],
  ["U+0000", { properties: { userProperties: [["k", "\0"]] } }, "malformed_packet"],
  ["a long property", { properties: { contentType: "x".repeat(65_536) } }, "malformed_packet"],
  ["a negative expiry", { properties: { messageExpiryInterval: -1 } }, "malformed_packet"],
])("a message cannot be created with %s", (_, fields, expected) => {
  expect(verdict(() => createMessage({ ...PLAIN, ...fields }, NOW_MS))).toBe(expected);
});

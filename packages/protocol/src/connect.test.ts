import { expect, test } from "vitest";
import { NEVER_EXPIRES, type Connect } from "./connect.ts";
import {
  bytes,
  CONNECT,
  connected,
  connectOf,
  contentOf,
  errorOf,
  NOW_MS,
  oracleDecode,
  Recorder,
  verdict,
} from "./packets.testing.ts";
import { ProtocolError } from "./protocol-error.ts";
import { ReasonCode } from "./reason-code.ts";

const rules = [
  ["MQTT 3.1 is accepted", "'MQIsdp' 03 02 0000 'id'", "ok"],
  ["[MQTT5-3.1.2-1] the name is MQTT", "'HTTP' 04 02 0000 'id'", "protocol_error"],
  ["[MQTT5-3.1.2-2] the level is known", "'MQTT' 06 02 0000 'id'", "unsupported_protocol_version"],
  ["the level goes with the name", "'MQIsdp' 04 02 0000 'id'", "unsupported_protocol_version"],
  ["[MQTT5-3.1.2-3] the reserved flag is 0", "'MQTT' 04 03 0000 'id'", "malformed_packet"],
  ["[MQTT5-3.1.2-11] will QoS needs a will", "'MQTT' 05 0a 0000 {} 'id'", "malformed_packet"],
  ["[MQTT5-3.1.2-13] will retain needs a will", "'MQTT' 05 22 0000 {} 'id'", "malformed_packet"],
  ["will QoS is not 3", "'MQTT' 04 1e 0000 'id' 't' 'p'", "malformed_packet"],
  ["a will has a payload", "'MQTT' 04 06 0000 'id' 't'", "malformed_packet"],
  ["a will topic has no wildcard", "'MQTT' 04 06 0000 'id' 't/#' ''", "topic_name_invalid"],
  ["a will topic is not too deep", "'MQTT' 04 06 0000 'id' '////' ''", "topic_name_invalid"],
  ["[MQTT3-3.1.2-22] a password needs a name", "'MQTT' 04 42 0000 'id' 'p'", "malformed_packet"],
  ["but not in MQTT 5", "'MQTT' 05 42 0000 {} 'id' 'p'", "ok"],
  ["a password is any bytes", "'MQTT' 04 c2 0000 'id' 'u' 0002 00ff", "ok"],
  ["[MQTT5-1.5.4-1] a user name is UTF-8", "'MQTT' 04 82 0000 'id' 0001 ff", "malformed_packet"],
  ["nothing follows the last field", "'MQTT' 04 02 0000 'id' 00", "malformed_packet"],
  ["a clean session may have no id", "'MQTT' 04 02 0000 ''", "ok"],
  ["so may any in MQTT 5", "'MQTT' 05 00 0000 {} ''", "ok"],
  ["[MQTT3-3.1.3-8] a kept one may not", "'MQTT' 04 00 0000 ''", "client_identifier_not_valid"],
  ["nor may any in MQTT 3.1", "'MQIsdp' 03 02 0000 ''", "client_identifier_not_valid"],
  ["an id may hold odd characters", "'MQTT' 04 02 0000 'a.b */>#+é'", "ok"],
  ["but no control", "'MQTT' 04 02 0000 'a\n'", "client_identifier_not_valid"],
  ["no method is offered", "'MQTT' 05 02 0000 {15 'SCRAM'} 'id'", "bad_authentication_method"],
  ["authentication data needs a method", "'MQTT' 05 02 0000 {16 'x'} 'id'", "protocol_error"],
] as const;

for (const [rule, body, expected] of rules) {
  test(rule, () => expect(verdict(() => new Recorder().send(`10 {${body}}`))).toBe(expected));
}

test("an MQTT 3.1.1 CONNECT is put in MQTT 5's terms", () => {
  expect(connectOf("10 {'MQTT' 04 00 003c 'id'}")).toEqual({
    version: 4,
    isBridge: false,
    clientId: "id",
    cleanStart: false,
    keepAliveSeconds: 60,
    sessionExpirySeconds: NEVER_EXPIRES,
    receiveMaximum: 65_535,
    packetBytesMax: Infinity,
    topicAliasMaximum: 0,
    wantsProblemInformation: true,
  });
  expect(connectOf(CONNECT[4]).sessionExpirySeconds).toBe(0);
  expect(connectOf("10 {'MQTT' 05 00 003c {} 'id'}").sessionExpirySeconds).toBe(0);
});

test("every field of an MQTT 5 CONNECT is read, and none points into the chunk", () => {
  const chunk = bytes(`10 {'MQTT' 05 ee 0005 {11 ffffffff 21 000a 27 00001000 22 0003 17 00} 'id'
    {26 'k' 'v' 18 00000007 02 00000009 03 'type'} 'state' 'offline' 'user' 'secret'}`);
  const connect = new Recorder().send(chunk).calls[0][1] as Connect;
  chunk.fill(0);

  expect(connect).toMatchObject({
    sessionExpirySeconds: NEVER_EXPIRES,
    receiveMaximum: 10,
    packetBytesMax: 4096,
    topicAliasMaximum: 3,
    wantsProblemInformation: false,
    username: "user",
    password: Buffer.from("secret"),
    will: { delaySeconds: 7 },
  });
  const will = connect.will!.message;
  expect(will.detached()).toBe(will);
  expect(contentOf(will.restartedAt(NOW_MS + 60_000))).toEqual({
    topic: "state",
    qos: 1,
    retain: true,
    expiresAtMs: NOW_MS + 69_000,
    properties: bytes("26 'k' 'v' 02 00000009 03 'type'"),
    payload: Buffer.from("offline"),
  });
});

test.each([
  ["'MQIsdp' 83", 3],
  ["'MQTT' 84", 4],
])("%s is a bridge", (protocol, version) => {
  expect(connectOf(`10 {${protocol} 02 0000 'id'}`)).toMatchObject({ version, isBridge: true });
});

test("a client is named even when the rest of its CONNECT is malformed", () => {
  const client = new Recorder();
  const error = errorOf(() => client.send("10 {'MQTT' 05 03 0000 {} 'id'}"))!;
  expect(client.stream).toMatchObject({ version: 5, clientId: "id" });
  expect(oracleDecode(client.stream.refusal(error)!, 5)).toMatchObject([
    { cmd: "connack", reasonCode: 0x81, properties: { reasonString: error.message } },
  ]);
});

const TAKES_5_BYTES = "10 {'MQTT' 05 02 0000 {27 00000005} 'id'}";
const TAKES_4_BYTES = "10 {'MQTT' 05 02 0000 {27 00000004} 'id'}";

test.each<[string, string, keyof typeof ReasonCode, string | undefined]>([
  ["MQTT 5 hears the reason", CONNECT[5], "NotAuthorized", "20 {00 87 {1f 'why'}}"],
  ["shutting down is unavailable", CONNECT[5], "ServerShuttingDown", "20 {00 88 {1f 'why'}}"],
  [
    "a code that CONNACK lacks is replaced",
    CONNECT[5],
    "SessionTakenOver",
    "20 {00 80 {1f 'why'}}",
  ],
  ["the reason string goes if it must", TAKES_5_BYTES, "ServerBusy", "20 {00 89 {}}"],
  ["and then the packet", TAKES_4_BYTES, "ServerBusy", undefined],
  ["an unknown version hears 1", "", "UnsupportedProtocolVersion", "20 {00 01}"],
  ["and nothing else", "", "ServerBusy", undefined],
  ["a bad id is 2", CONNECT[4], "ClientIdentifierNotValid", "20 {00 02}"],
  ["busy is 3", CONNECT[3], "ServerBusy", "20 {00 03}"],
  ["bad credentials are 4", CONNECT[4], "BadUserNameOrPassword", "20 {00 04}"],
  ["not authorised is 5", CONNECT[4], "NotAuthorized", "20 {00 05}"],
  ["[MQTT3-3.1.4-1] other faults get silence", CONNECT[4], "MalformedPacket", undefined],
])("refusal: %s", (_, connect, reason, expected) => {
  const { stream } = new Recorder().send(connect);
  const refusal = stream.refusal(new ProtocolError(ReasonCode[reason], "why"));
  expect(refusal).toEqual(expected && bytes(expected));
});

test("an accepted client is never sent a second CONNACK", () => {
  const client = connected(5);
  expect(client.stream.refusal(errorOf(() => client.send(CONNECT[5]))!)).toBeUndefined();
});

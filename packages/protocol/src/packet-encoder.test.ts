import { expect, test } from "vitest";
import { ByteWriter } from "./byte-writer.ts";
import { PacketEncoder, type Connack } from "./packet-encoder.ts";
import { bytes, CONNECT, connectOf } from "./packets.testing.ts";
import { ReasonCode } from "./reason-code.ts";

const v5 = (properties: string): string => `10 {'MQTT' 05 02 0000 {${properties}} 'id'}`;
const TERSE = v5("17 00");
const takes = (size: number): string => v5(`27 ${size.toString(16).padStart(8, "0")}`);

const RESUMED: Connack = {
  sessionPresent: true,
  receiveMaximum: 10,
  packetBytesMax: 4096,
  topicAliasMaximum: 8,
};
const OVERRULED: Connack = {
  ...RESUMED,
  assignedClientId: "new",
  serverKeepAliveSeconds: 30,
  sessionExpirySeconds: 0,
};

const { Success, NotAuthorized, PacketIdentifierNotFound, SessionTakenOver, ServerBusy } =
  ReasonCode;

type Row = [rule: string, connect: string, args: unknown[], expected: string];

const cases: Partial<Record<keyof PacketEncoder, Row[]>> = {
  connack: [
    ["has no Session Present in 3.1", CONNECT[3], [RESUMED], "20 {00 00}"],
    ["has nothing else in 3.1.1", CONNECT[4], [OVERRULED], "20 {01 00}"],
    ["states our limits", CONNECT[5], [RESUMED], "20 {01 00 {21 000a 27 00001000 22 0008}}"],
    ["sheds limits to fit", takes(15), [RESUMED], "20 {01 00 {21 000a 27 00001000}}"],
    ["keeps what overrules", takes(19), [OVERRULED], "20 {01 00 {12 'new' 13 001e 11 00000000}}"],
    ["[MQTT5-3.1.2-25] is discarded if that is too much", takes(18), [OVERRULED], ""],
  ],
  puback: [
    ["omits Success", CONNECT[5], [0x1234, Success], "40 {1234}"],
    [
      "has no reason in 3.1.1",
      CONNECT[4],
      [1, ReasonCode.NoMatchingSubscribers, "why"],
      "40 {0001}",
    ],
    ["explains", CONNECT[5], [1, NotAuthorized, "why"], "40 {0001 87 {1f 'why'}}"],
    ["[MQTT5-3.1.2-29] unless asked not to", TERSE, [1, NotAuthorized, "why"], "40 {0001 87}"],
    ["or there is no room", takes(11), [1, NotAuthorized, "why"], "40 {0001 87}"],
    ["replaces a code that it lacks", CONNECT[5], [1, ServerBusy], "40 {0001 80}"],
  ],
  pubrec: [
    ["is plain", CONNECT[4], [1, Success], "50 {0001}"],
    ["explains", CONNECT[5], [1, NotAuthorized, "why"], "50 {0001 87 {1f 'why'}}"],
  ],
  pubrel: [
    ["has its reserved flag", CONNECT[4], [1], "62 {0001}"],
    ["may have a reason", CONNECT[5], [1, PacketIdentifierNotFound], "62 {0001 92}"],
  ],
  pubcomp: [["has no reason in 3.1.1", CONNECT[4], [1, PacketIdentifierNotFound], "70 {0001}"]],
  pingresp: [["is empty", CONNECT[5], [], "d0 {}"]],
  suback: [
    [
      "has one failure code in 3.1.1",
      CONNECT[4],
      [1, [2, NotAuthorized], "why"],
      "90 {0001 02 80}",
    ],
    ["explains", CONNECT[5], [1, [0, NotAuthorized], "why"], "90 {0001 {1f 'why'} 00 87}"],
    ["[MQTT5-3.1.2-29] unless asked not to", TERSE, [1, [NotAuthorized], "why"], "90 {0001 {} 87}"],
    ["or there is no room", takes(11), [1, [NotAuthorized], "why"], "90 {0001 {} 87}"],
  ],
  unsuback: [
    ["has no reasons in 3.1.1", CONNECT[4], [1, [0, 0x11]], "b0 {0001}"],
    ["has one for each filter", CONNECT[5], [1, [0, 0x11]], "b0 {0001 {} 00 11}"],
  ],
  disconnect: [
    ["is not sent in 3.1.1", CONNECT[4], [SessionTakenOver, "why"], ""],
    ["explains even to the terse", TERSE, [SessionTakenOver, "why"], "e0 {8e {1f 'why'}}"],
    ["unless there is no room", takes(9), [SessionTakenOver, "why"], "e0 {8e {}}"],
    ["replaces a code that it lacks", CONNECT[5], [ReasonCode.Banned], "e0 {80 {}}"],
    [
      "cuts a long explanation short",
      CONNECT[5],
      [ServerBusy, "x".repeat(70_000)],
      `e0 {89 {1f '${"x".repeat(1024)}'}}`,
    ],
  ],
};

for (const [method, rows] of Object.entries(cases)) {
  for (const [rule, connect, args, expected] of rows) {
    test(`${method.toUpperCase()} ${rule}`, () => {
      const encoder = new PacketEncoder(connectOf(connect), 8);
      const writer = new ByteWriter();
      Reflect.apply(encoder[method as keyof PacketEncoder], encoder, [writer, ...args]);
      expect(writer.take()).toEqual(bytes(expected));
    });
  }
}

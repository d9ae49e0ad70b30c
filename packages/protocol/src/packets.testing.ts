import fc from "fast-check";
import { generate, parser, type IPublishPacket, type Packet } from "mqtt-packet";
import type { Connect } from "./connect.ts";
import type { Message } from "./message.ts";
import { PacketStream, type PacketHandler, type StreamLimits } from "./packet-stream.ts";
import { ProtocolError } from "./protocol-error.ts";
import { reasonName } from "./reason-code.ts";
import type { ProtocolVersion } from "./wire.ts";

export const SEEDED = { seed: 1883, numRuns: 300 };
export const NOW_MS = 1_700_000_000_000;

const LIMITS: StreamLimits = {
  packetBytesMax: 1024 * 1024,
  connectBytesMax: 1024,
  connectTimeoutMs: 10_000,
  topicLevelsMax: 4,
  topicAliasMaximum: 8,
};

/** Hex, in which a 'quoted' string or a {block} is preceded by its length, as MQTT writes them. */
export function bytes(source: string): Buffer {
  const blocks: number[][] = [[]];
  for (const [token] of source.matchAll(/'[^']*'|[{}]|[\da-f]{2}/g)) {
    if (token === "{") {
      blocks.push([]);
    } else if (token === "}") {
      const block = blocks.pop()!;
      blocks.push([...blocks.pop()!, ...varint(block.length), ...block]);
    } else if (token.startsWith("'")) {
      const text = Buffer.from(token.slice(1, -1));
      blocks.push([...blocks.pop()!, text.length >> 8, text.length & 0xff, ...text]);
    } else {
      blocks.at(-1)!.push(parseInt(token, 16));
    }
  }
  return Buffer.from(blocks[0]!);
}

function varint(value: number): number[] {
  return value < 0x80 ? [value] : [(value & 0x7f) | 0x80, ...varint(value >> 7)];
}

export const CONNECT = {
  3: "10 {'MQIsdp' 03 02 003c 'id'}",
  4: "10 {'MQTT' 04 02 003c 'id'}",
  5: "10 {'MQTT' 05 02 003c {} 'id'}",
} as const;

export type Call = [name: keyof PacketHandler, ...args: unknown[]];

/** A stream, and a record of what it has told its handler. */
export class Recorder {
  readonly calls: Call[] = [];
  readonly stream: PacketStream;
  afterCall: (call: Call) => void = () => {};

  constructor(limits: Partial<StreamLimits> = {}) {
    const record = (call: Call): void => {
      this.calls.push(call);
      this.afterCall(call);
    };
    const handler = new Proxy({} as PacketHandler, {
      get:
        (_, name: keyof PacketHandler) =>
        (...args: unknown[]) =>
          record([name, ...args]),
    });
    this.stream = new PacketStream({ ...LIMITS, ...limits }, handler);
  }

  get names(): string[] {
    return this.calls.map(([name]) => name);
  }

  get messages(): Message[] {
    return this.calls.filter(([name]) => name === "onPublish").map((call) => call[1] as Message);
  }

  send(data: string | Buffer): this {
    this.stream.receive(typeof data === "string" ? bytes(data) : data, NOW_MS);
    return this;
  }

  /** Connects and is accepted, then forgets having done so. */
  connect(connect: string, keepAliveSeconds = 0): this {
    this.send(connect).stream.accept(keepAliveSeconds, NOW_MS);
    this.calls.length = 0;
    return this;
  }
}

export function connected(version: ProtocolVersion, limits?: Partial<StreamLimits>): Recorder {
  return new Recorder(limits).connect(CONNECT[version]);
}

export function connectOf(source: string): Connect {
  return new Recorder().send(source).calls[0]![1] as Connect;
}

export function messageOf(source: string | Buffer, version: ProtocolVersion = 5): Message {
  return connected(version).send(source).messages[0]!;
}

export function propertiesOf(message: Message): Buffer {
  return message.bytes.subarray(message.propertiesStart, message.payloadStart);
}

/** All that a message says, wherever its bytes lie. */
export function contentOf(message: Message): object {
  const { topic, qos, retain, expiresAtMs, payload } = message;
  return { topic, qos, retain, expiresAtMs, properties: propertiesOf(message), payload };
}

/** The `ProtocolError` that this throws, if any. Other errors are left to fail the test. */
export function errorOf(action: () => unknown): ProtocolError | undefined {
  try {
    action();
    return undefined;
  } catch (error) {
    if (error instanceof ProtocolError) return error;
    throw error;
  }
}

/** "ok", or the name of the reason that this throws. */
export function verdict(action: () => unknown): string {
  const error = errorOf(action);
  return error === undefined ? "ok" : reasonName(error.reason);
}

/** Cuts the data into chunks of these sizes, over and over. */
export function chunksOf(data: Buffer, sizes: readonly number[]): Buffer[] {
  const chunks: Buffer[] = [];
  for (let at = 0; at < data.length; at += chunks.at(-1)!.length) {
    chunks.push(data.subarray(at, at + sizes[chunks.length % sizes.length]!));
  }
  return chunks;
}

export function oracleEncode(packet: Packet, protocolVersion: ProtocolVersion): Buffer {
  return generate(packet, { protocolVersion });
}

export function oracleDecode(data: Buffer, protocolVersion: ProtocolVersion): Packet[] {
  const packets: Packet[] = [];
  const oracle = parser({ protocolVersion }).on("packet", (packet) => packets.push(packet));
  if (oracle.parse(data) !== 0) throw new Error("bytes were left over");
  return packets;
}

export const anyVersion = fc.constantFrom(3, 4, 5);
export const anyQoS = fc.constantFrom(0, 1, 2);
export const anyPacketId = fc.integer({ min: 1, max: 0xffff });
export const anyChunking = fc.array(fc.constantFrom(1, 2, 3, 7, 50, 130, 100_000), {
  minLength: 1,
});

const anyText = fc.constantFrom("a", "text/plain", "größe 🐦", "x".repeat(130));

// The sizes straddle those at which a length takes another byte, and a copy changes method.
const anyBinary = fc
  .tuple(fc.oneof({ arbitrary: fc.nat(140), weight: 30 }, fc.constant(16_370)), fc.nat(255))
  .map(([size, first]) => Buffer.from(Array.from({ length: size }, (_, at) => first + at)));

export const anyPublish: fc.Arbitrary<IPublishPacket> = fc.record({
  cmd: fc.constant("publish"),
  topic: fc.constantFrom("a", "b", "a/b", "/", "größe/🐦", "t".repeat(120)),
  qos: anyQoS,
  retain: fc.boolean(),
  dup: fc.constant(false),
  messageId: anyPacketId,
  payload: anyBinary,
  properties: fc.record(
    {
      contentType: anyText,
      payloadFormatIndicator: fc.boolean(),
      messageExpiryInterval: fc.constantFrom(5, 3600, 0xffff_ffff),
      responseTopic: anyText,
      correlationData: anyBinary,
      userProperties: fc.record({ name: fc.tuple(anyText, anyText), other: anyText }),
    },
    { requiredKeys: [] },
  ),
});

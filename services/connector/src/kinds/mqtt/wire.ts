import { connect as connectTcp, isIP, type Socket } from "node:net";
import { connect as connectTls } from "node:tls";
import {
  Backlog,
  bodyStart,
  ByteReader,
  packetSize,
  Property,
  type QoS,
  SIZE_UNKNOWN,
} from "@dunlin/protocol";
import { hostOf } from "@dunlin/runtime";
import { generate, type Packet, parser } from "mqtt-packet";
import type { MqttConfig } from "../../config/connector.ts";
import type { MessageProperties } from "../kind.ts";

const PUBLISH = 3;

export interface Publish {
  readonly cmd: "publish";
  readonly topic: string;
  readonly qos: QoS;
  readonly retain: boolean;
  readonly messageId: number;
  readonly properties: MessageProperties;
  readonly payload: Buffer;
  /** Of the whole packet. */
  readonly size: number;
}

export type Incoming = Exclude<Packet, { cmd: "publish" }> | Publish;

/** A client's end of a socket, in packets. A malformed one destroys the socket. */
export class Wire {
  readonly socket: Socket;
  readonly #backlog = new Backlog();
  readonly #parser;

  constructor(
    { url, tls }: MqttConfig,
    readonly version: 4 | 5,
    private readonly onPacket: (packet: Incoming) => void,
  ) {
    const address = new URL(url);
    const host = hostOf(address);
    const port = Number(address.port || (tls ? 8883 : 1883));
    this.socket = tls
      ? connectTls({ host, port, servername: isIP(host) ? undefined : host, ...tls })
      : connectTcp({ host, port });
    this.socket.setNoDelay(true);
    this.socket.on("data", (chunk: Buffer) => {
      try {
        this.#read(chunk);
      } catch (error) {
        this.socket.destroy(error as Error);
      }
    });
    this.#parser = parser({ protocolVersion: version });
    this.#parser.on("packet", (packet) => onPacket(packet as Incoming));
    this.#parser.on("error", () => this.socket.destroy(new Error("its answer is not MQTT")));
  }

  encode(packet: Packet): Buffer {
    return generate(packet, { protocolVersion: this.version });
  }

  /** All that is written in one turn leaves together. */
  write(packet: Packet | Buffer): void {
    const { socket } = this;
    if (!socket.writable) return;
    if (socket.writableCorked === 0) {
      socket.cork();
      process.nextTick(() => socket.uncork());
    }
    socket.write(Buffer.isBuffer(packet) ? packet : this.encode(packet));
  }

  #read(chunk: Buffer): void {
    const backlog = this.#backlog;
    let bytes = chunk;
    if (backlog.size > 0) {
      backlog.add(chunk, 0, chunk.length);
      if (wholeSize(backlog.bytes, 0, backlog.size) === undefined) return;
      bytes = backlog.take();
    }
    let at = 0;
    for (let size; (size = wholeSize(bytes, at, bytes.length)) !== undefined; at += size) {
      if (this.socket.destroyed) return;
      const packet = bytes.subarray(at, at + size);
      if (packet[0]! >> 4 === PUBLISH) this.onPacket(readPublish(packet, this.version));
      else this.#parser.parse(packet);
    }
    if (at < bytes.length) backlog.add(bytes, at, bytes.length);
  }
}

function wholeSize(bytes: Buffer, start: number, end: number): number | undefined {
  const size = packetSize(bytes, start, end);
  return size === SIZE_UNKNOWN || start + size > end ? undefined : size;
}

/** The library would lose the order of user properties, and our own reader would refuse a bad topic. */
function readPublish(packet: Buffer, version: 4 | 5): Publish {
  const reader = new ByteReader(packet, bodyStart(packet, 0));
  const qos = ((packet[0]! >> 1) & 3) as QoS;
  return {
    cmd: "publish",
    qos,
    retain: (packet[0]! & 1) === 1,
    topic: reader.text(),
    messageId: qos === 0 ? 0 : reader.u16(),
    properties: version === 5 ? readProperties(new ByteReader(reader.slice(reader.varint()))) : {},
    payload: reader.slice(reader.remaining),
    size: packet.length,
  };
}

function readProperties(reader: ByteReader): MessageProperties {
  const userProperties: [string, string][] = [];
  const found: { -readonly [Name in keyof MessageProperties]: MessageProperties[Name] } = {
    userProperties,
  };
  while (reader.remaining > 0) {
    const id = reader.u8();
    if (id === Property.UserProperty) userProperties.push([reader.text(), reader.text()]);
    else if (id === Property.PayloadFormatIndicator) found.payloadFormatIndicator = reader.u8() > 0;
    else if (id === Property.MessageExpiryInterval) found.messageExpiryInterval = reader.u32();
    else if (id === Property.ContentType) found.contentType = reader.text();
    else if (id === Property.ResponseTopic) found.responseTopic = reader.text();
    else if (id === Property.CorrelationData) found.correlationData = reader.slice(reader.u16());
    else if (id === Property.SubscriptionIdentifier) reader.varint();
    else throw new Error(`it sent a message with the property ${id}, which we did not ask for`);
  }
  return found;
}

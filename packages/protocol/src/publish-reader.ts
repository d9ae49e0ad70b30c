import { assembleMessage } from "./assemble-message.ts";
import type { ByteReader } from "./byte-reader.ts";
import { readPacketId } from "./fields.ts";
import { expiryTime, Message } from "./message.ts";
import { Properties } from "./properties.ts";
import { Place, Property } from "./property-rules.ts";
import { violation } from "./protocol-error.ts";
import { InboundAliases } from "./topic-aliases.ts";
import { decodeTopic } from "./topic-name.ts";
import { QOS_FLAGS, RETAIN_FLAG, type QoS } from "./wire.ts";

export interface PublishLimits {
  readonly topicLevelsMax: number;
  /** The highest alias that a client may set. */
  readonly topicAliasMaximum: number;
}

const KEPT_TOPIC_BYTES_MAX = 128;

const properties = new Properties(Place.Publish);

/** Parses one connection's PUBLISH packets where they lie. */
export class PublishReader {
  /** Of the packet last read, or 0 at QoS 0. A field, because returning a pair would allocate. */
  packetId = 0;
  /** Most devices keep to one topic. Only ASCII is remembered, which compares byte for byte. */
  #lastTopic = "";
  #aliases: InboundAliases | undefined;

  constructor(private readonly limits: PublishLimits) {}

  /** The reader spans what follows the fixed header, whose flags have been checked. */
  read(reader: ByteReader, packetStart: number, hasProperties: boolean, nowMs: number): Message {
    const bytes = reader.bytes;
    const flags = bytes[packetStart]!;
    const qos = ((flags & QOS_FLAGS) >> 1) as QoS;
    const retain = (flags & RETAIN_FLAG) !== 0;

    const topicStart = reader.at;
    const nameStart = reader.skip(reader.u16());
    const topicEnd = reader.at;
    const isNamed = topicEnd > nameStart;
    const topic = isNamed ? this.#topicAt(bytes, nameStart, topicEnd) : "";
    this.packetId = qos === 0 ? 0 : readPacketId(reader);
    properties.read(reader, hasProperties);

    if (properties.has(Property.TopicAlias))
      return this.#unalias(reader, topic, qos, retain, nowMs);
    if (!isNamed) throw violation("the topic is empty"); // [MQTT5-4.7.3-1]
    const expiryOffset = properties.offset(Property.MessageExpiryInterval);
    return new Message(
      topic,
      qos,
      retain,
      expiryTime(bytes, expiryOffset, nowMs),
      bytes,
      packetStart,
      topicStart,
      topicEnd,
      properties.start,
      expiryOffset,
      reader.at,
      reader.end,
    );
  }

  #topicAt(bytes: Buffer, start: number, end: number): string {
    if (spells(bytes, start, end, this.#lastTopic)) return this.#lastTopic;
    const topic = decodeTopic(bytes, start, end, this.limits.topicLevelsMax);
    if (topic.length === end - start && topic.length <= KEPT_TOPIC_BYTES_MAX)
      this.#lastTopic = topic;
    return topic;
  }

  #unalias(reader: ByteReader, name: string, qos: QoS, retain: boolean, nowMs: number): Message {
    this.#aliases ??= new InboundAliases(this.limits.topicAliasMaximum);
    const topic = this.#aliases.resolve(properties.number(Property.TopicAlias)!, name);
    const payload = reader.slice(reader.remaining);
    return assembleMessage(
      { topic, qos, retain, source: reader.bytes, properties, payload },
      nowMs,
    );
  }
}

function spells(bytes: Buffer, start: number, end: number, ascii: string): boolean {
  if (end - start !== ascii.length) return false;
  for (let index = ascii.length - 1; index >= 0; index--) {
    if (bytes[start + index] !== ascii.charCodeAt(index)) return false;
  }
  return true;
}

// A message as it travels between edges and rests in JetStream. Stored data outlives releases, so
// this layout can change only with the format version of whatever contains it.
//
//   u8      flags: bit 0 retain, bits 1 and 2 QoS, bit 3 expires; the rest are 0
//   f64     when it expires, in milliseconds since the epoch (only if it does)
//   varint  size of the properties
//   varint  size of the payload
//   u16     size of the topic
//   ...     the topic, the MQTT 5 properties, the payload
//
// The last three lie as they do in a PUBLISH, so they are often written and forwarded in one copy.
import { ByteReader } from "./byte-reader.ts";
import { ByteWriter } from "./byte-writer.ts";
import { expectEnd } from "./fields.ts";
import { Message } from "./message.ts";
import { ABSENT, Properties } from "./properties.ts";
import { Place, Property } from "./property-rules.ts";
import { malformed } from "./protocol-error.ts";
import { ANY_LEVELS, decodeTopic } from "./topic-name.ts";
import { QOS_FLAGS, RETAIN_FLAG, varintSize, type QoS } from "./wire.ts";

const EXPIRES_FLAG = 0b1000;
const FLAGS_MAX = 0b1111;

const properties = new Properties(Place.Message);

export function writeMessage(writer: ByteWriter, message: Message): void {
  const expires = message.expiryOffset !== ABSENT;
  writer.u8((expires ? EXPIRES_FLAG : 0) | (message.qos << 1) | (message.retain ? RETAIN_FLAG : 0));
  if (expires) writer.f64(message.expiresAtMs);
  writer.varint(message.propertiesSize);
  writer.varint(message.payloadSize);
  writer.copy(message.bytes, message.topicStart, message.topicEnd);
  writer.copy(message.bytes, message.propertiesStart, message.end);
}

/** How many bytes `writeMessage` writes. */
export function encodedSize(message: Message): number {
  const expiryBytes = message.expiryOffset === ABSENT ? 0 : 8;
  const sizeBytes = varintSize(message.propertiesSize) + varintSize(message.payloadSize) + 2;
  return 1 + expiryBytes + sizeBytes + message.size;
}

/** A view of the reader's bytes. Throws a `ProtocolError` rather than return a damaged message. */
export function readMessage(reader: ByteReader): Message {
  const flags = reader.u8();
  if (flags > FLAGS_MAX || (flags & QOS_FLAGS) === QOS_FLAGS) {
    throw malformed("a message has unknown flags");
  }
  const expires = (flags & EXPIRES_FLAG) !== 0;
  const expiresAtMs = expires ? readTime(reader) : 0;
  const propertiesSize = reader.varint();
  const payloadSize = reader.varint();

  const topicStart = reader.at;
  reader.skip(reader.u16());
  const topicEnd = reader.at;
  const topic = decodeTopic(reader.bytes, topicStart + 2, topicEnd, ANY_LEVELS);

  properties.readBlock(reader, propertiesSize);
  const expiryOffset = properties.offset(Property.MessageExpiryInterval);
  if (expires !== (expiryOffset !== ABSENT)) {
    throw malformed("a message's flags and properties disagree on whether it expires");
  }
  const payloadStart = reader.skip(payloadSize);
  return new Message(
    topic,
    ((flags & QOS_FLAGS) >> 1) as QoS,
    (flags & RETAIN_FLAG) !== 0,
    expiresAtMs,
    reader.bytes,
    ABSENT,
    topicStart,
    topicEnd,
    topicEnd,
    expiryOffset,
    payloadStart,
    reader.at,
  );
}

export function encodeMessage(message: Message): Buffer {
  const writer = new ByteWriter();
  writeMessage(writer, message);
  return writer.take();
}

/** A view of `bytes`, which must hold one message and nothing else. */
export function decodeMessage(bytes: Buffer): Message {
  const reader = new ByteReader(bytes);
  const message = readMessage(reader);
  expectEnd(reader);
  return message;
}

function readTime(reader: ByteReader): number {
  const timeMs = reader.f64();
  if (!Number.isFinite(timeMs) || timeMs <= 0) throw malformed("a message's expiry is not a time");
  return timeMs;
}

import type { ByteWriter } from "./byte-writer.ts";
import type { Message } from "./message.ts";
import { ABSENT } from "./properties.ts";
import { Property } from "./property-rules.ts";
import { OutboundAliases } from "./topic-aliases.ts";
import { DUP_FLAG, PacketType, RETAIN_FLAG, VARINT_MAX, varintSize, type QoS } from "./wire.ts";

const ALIAS_PROPERTY_SIZE = 3;
/** A patched packet is always copied, where a large payload could be shared by its recipients. */
const PATCHED_BYTES_MAX = 1024;
const PACKET_BYTES_MAX = 1 + 4 + VARINT_MAX;

export function publishFirstByte(qos: QoS, retain: boolean, dup: boolean): number {
  const dupFlag = dup && qos > 0 ? DUP_FLAG : 0; // [MQTT5-3.3.1-2]
  return (PacketType.Publish << 4) | dupFlag | (qos << 1) | (retain ? RETAIN_FLAG : 0);
}

/** Writes a PUBLISH for MQTT 3.1 or 3.1.1, which have no properties. `packetId` is 0 at QoS 0. */
export function writePublish3(
  writer: ByteWriter,
  message: Message,
  firstByte: number,
  packetId: number,
): void {
  const length = headSize(message, packetId) + message.payloadSize;
  if (forward(writer, message, firstByte, length, packetId)) return;
  writer.u8(firstByte);
  writer.varint(length);
  writer.copy(message.bytes, message.topicStart, message.topicEnd);
  if (packetId !== 0) writer.u16(packetId);
  writer.copy(message.bytes, message.payloadStart, message.end);
}

/** Writes one MQTT 5 connection's PUBLISH packets, within its limits on size and on aliases. */
export class Publish5Writer {
  readonly #packetBytesMax: number;
  readonly #aliases: OutboundAliases | undefined;

  constructor(packetBytesMax: number, aliasMax: number) {
    this.#packetBytesMax = Math.min(packetBytesMax, PACKET_BYTES_MAX);
    this.#aliases = aliasMax > 0 ? new OutboundAliases(aliasMax) : undefined;
  }

  /** False, with nothing written, if the packet would be too large. `packetId` is 0 at QoS 0. */
  write(
    writer: ByteWriter,
    message: Message,
    firstByte: number,
    packetId: number,
    subscriptionIds: readonly number[],
    nowMs: number,
  ): boolean {
    const addedSize = subscriptionIdsSize(subscriptionIds);
    let propertiesSize = message.propertiesSize + addedSize;
    let otherSize = headSize(message, packetId) + message.payloadSize;

    // An alias is used only if the packet fits with it; the packet may still fit without.
    let alias = 0;
    let sendsName = true;
    if (this.#aliases !== undefined) {
      const known = this.#aliases.get(message.topic);
      const savedSize = known === 0 ? 0 : message.topicEnd - message.topicStart - 2;
      if (
        (known !== 0 || this.#aliases.hasRoomFor(message.topic)) &&
        this.#allows(remainingLength(otherSize - savedSize, propertiesSize + ALIAS_PROPERTY_SIZE))
      ) {
        sendsName = known === 0;
        alias = sendsName ? this.#aliases.assign(message.topic) : known;
        otherSize -= savedSize;
        propertiesSize += ALIAS_PROPERTY_SIZE;
      }
    }

    const length = remainingLength(otherSize, propertiesSize);
    if (!this.#allows(length)) return false; // [MQTT5-3.1.2-24]
    const expirySeconds = changedExpirySeconds(message, nowMs);
    const addsNothing = alias === 0 && addedSize === 0 && expirySeconds === ABSENT;
    if (addsNothing && forward(writer, message, firstByte, length, packetId)) return true;

    writer.u8(firstByte);
    writer.varint(length);
    if (sendsName) writer.copy(message.bytes, message.topicStart, message.topicEnd);
    else writer.u16(0);
    if (packetId !== 0) writer.u16(packetId);
    writer.varint(propertiesSize);
    writeOwnProperties(writer, alias, subscriptionIds);
    writePropertiesAndPayload(writer, message, expirySeconds);
    return true;
  }

  /** Whether `write` would succeed. A known alias can shorten the packet, and a new one never does. */
  fits(message: Message, packetId: number, subscriptionIds: readonly number[]): boolean {
    const propertiesSize = message.propertiesSize + subscriptionIdsSize(subscriptionIds);
    const otherSize = headSize(message, packetId) + message.payloadSize;
    if (this.#allows(remainingLength(otherSize, propertiesSize))) return true;
    if (!this.#aliases?.get(message.topic)) return false;
    const nameSize = message.topicEnd - message.topicStart - 2;
    return this.#allows(
      remainingLength(otherSize - nameSize, propertiesSize + ALIAS_PROPERTY_SIZE),
    );
  }

  #allows(length: number): boolean {
    return 1 + varintSize(length) + length <= this.#packetBytesMax;
  }
}

/**
 * Forwards the publisher's own packet, if it is what would be written but for its id. Consecutive packets of
 * one chunk then join into a single run in the writer. Equal lengths rule out a change of version
 * that adds or removes the properties, and a Remaining Length that the publisher padded.
 */
function forward(
  writer: ByteWriter,
  message: Message,
  firstByte: number,
  length: number,
  packetId: number,
): boolean {
  const { bytes, packetStart, topicStart, end } = message;
  if (packetStart === ABSENT || bytes[packetStart] !== firstByte) return false;
  if (end - topicStart !== length || topicStart - packetStart !== 1 + varintSize(length)) {
    return false;
  }
  if (packetId === 0) writer.copy(bytes, packetStart, end);
  else if (length > PATCHED_BYTES_MAX) return false;
  else writer.copyPatched(bytes, packetStart, end, message.topicEnd, packetId);
  return true;
}

function writeOwnProperties(
  writer: ByteWriter,
  alias: number,
  subscriptionIds: readonly number[],
): void {
  if (alias !== 0) {
    writer.u8(Property.TopicAlias);
    writer.u16(alias);
  }
  for (let index = 0; index < subscriptionIds.length; index++) {
    writer.u8(Property.SubscriptionIdentifier);
    writer.varint(subscriptionIds[index]!);
  }
}

function writePropertiesAndPayload(
  writer: ByteWriter,
  message: Message,
  expirySeconds: number,
): void {
  let start = message.propertiesStart;
  if (expirySeconds !== ABSENT) {
    writer.copy(message.bytes, start, message.expiryOffset);
    writer.u32(expirySeconds);
    start = message.expiryOffset + 4;
  }
  writer.copy(message.bytes, start, message.end);
}

/**
 * The interval less the whole seconds that the message has waited [MQTT5-3.3.2-6], or `ABSENT` if
 * the publisher's bytes can stand. It never grows, even if this clock is behind the publisher's edge.
 */
function changedExpirySeconds(message: Message, nowMs: number): number {
  if (message.expiryOffset === ABSENT) return ABSENT;
  const seconds = Math.max(Math.ceil((message.expiresAtMs - nowMs) / 1000), 0);
  return seconds < message.bytes.readUInt32BE(message.expiryOffset) ? seconds : ABSENT;
}

/** The topic with its length, and the packet identifier. */
function headSize(message: Message, packetId: number): number {
  return message.topicEnd - message.topicStart + (packetId === 0 ? 0 : 2);
}

function subscriptionIdsSize(subscriptionIds: readonly number[]): number {
  let size = 0;
  for (let index = 0; index < subscriptionIds.length; index++) {
    size += 1 + varintSize(subscriptionIds[index]!);
  }
  return size;
}

function remainingLength(otherSize: number, propertiesSize: number): number {
  return otherSize + varintSize(propertiesSize) + propertiesSize;
}

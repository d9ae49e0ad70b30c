import { malformed, violation } from "./protocol-error.ts";
import {
  ACKNOWLEDGED_FLAGS,
  DUP_FLAG,
  PacketType,
  QOS_FLAGS,
  varintSize,
  type ProtocolVersion,
} from "./wire.ts";

/** What `packetSize` says while the fixed header itself is incomplete. */
export const SIZE_UNKNOWN = -1;

/** The whole size of the packet at `start`, as its fixed header gives it. */
export function packetSize(bytes: Buffer, start: number, end: number): number {
  let length = 0;
  for (let at = start + 1, shift = 0; at < end; shift += 7) {
    const byte = bytes[at++]!;
    length |= (byte & 0x7f) << shift;
    if (byte < 0x80) return at - start + length;
    if (shift === 21) throw malformed("the Remaining Length is longer than four bytes");
  }
  return SIZE_UNKNOWN;
}

/** Where the fixed header ends, in a packet that `packetSize` has measured. */
export function bodyStart(bytes: Buffer, start: number): number {
  let at = start + 1;
  while (bytes[at]! >= 0x80) at++;
  return at + 1;
}

/** Only MQTT 5 forbids padding, and some small 3.1.1 clients always send two length bytes. */
export function checkUnpadded(headerSize: number, length: number): void {
  if (headerSize !== 1 + varintSize(length)) {
    throw malformed("the Remaining Length is padded"); // [MQTT5-1.5.5-1]
  }
}

/** Its flags are judged later, by `readConnect`, since the rule depends on the version. */
export function checkFirstByteOfConnection(byte: number): void {
  if (byte >> 4 !== PacketType.Connect) {
    throw violation("the first packet is not CONNECT"); // [MQTT5-3.1.0-1]
  }
}

/**
 * The first byte as MQTT 3.1.1 would have it. MQTT 3.1 calls the other bits unused, or sets DUP on
 * a resend, and old libraries fill them with anything.
 */
export function withoutUnusedFlags(byte: number): number {
  switch (byte >> 4) {
    case PacketType.Publish:
      return byte & QOS_FLAGS ? byte : byte & ~DUP_FLAG;
    case PacketType.Pubrel:
    case PacketType.Subscribe:
    case PacketType.Unsubscribe:
      return (byte & 0xf0) | ACKNOWLEDGED_FLAGS;
    default:
      return byte & 0xf0;
  }
}

/** Throws unless a connected client may start a packet with this byte. */
export function checkFirstByte(byte: number, version: ProtocolVersion): void {
  const flags = byte & 0x0f;
  switch (byte >> 4) {
    case PacketType.Publish:
      if ((flags & QOS_FLAGS) === QOS_FLAGS) throw malformed("the QoS is 3"); // [MQTT5-3.3.1-4]
      if ((flags & (QOS_FLAGS | DUP_FLAG)) === DUP_FLAG) {
        throw malformed("DUP is set at QoS 0"); // [MQTT5-3.3.1-2]
      }
      return;
    case PacketType.Puback:
    case PacketType.Pubrec:
    case PacketType.Pubcomp:
    case PacketType.Pingreq:
    case PacketType.Disconnect:
      return checkFlags(flags, 0);
    case PacketType.Pubrel:
    case PacketType.Subscribe:
    case PacketType.Unsubscribe:
      return checkFlags(flags, ACKNOWLEDGED_FLAGS);
    case PacketType.Connect:
      throw violation("a second CONNECT was sent"); // [MQTT5-3.1.0-2]
    case PacketType.Auth:
      throw violation("AUTH was sent without an authentication method");
    case 0:
      throw malformed("packet type 0 is reserved");
    default:
      // Mosquitto passes over these answers, so an MQTT 3.1 device may always have sent them.
      if (version === 3 && byte >> 4 !== PacketType.Connack) return;
      throw violation(`only a server may send packet type ${byte >> 4}`);
  }
}

export function checkFlags(flags: number, required: number): void {
  if (flags !== required) throw malformed("the reserved flags are wrong"); // [MQTT5-2.1.3-1]
}

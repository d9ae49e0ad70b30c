import type { ByteReader } from "./byte-reader.ts";
import { expectEnd } from "./fields.ts";
import { Properties } from "./properties.ts";
import { Place } from "./property-rules.ts";
import { violation } from "./protocol-error.ts";
import { ReasonCode } from "./reason-code.ts";
import type { ProtocolVersion } from "./wire.ts";

/** What PUBACK and PUBREC may say (MQTT 5 §3.4.2.1, §3.5.2.1). */
export const RECEIPT_REASONS: ReadonlySet<number> = new Set([
  ReasonCode.Success,
  ReasonCode.NoMatchingSubscribers,
  ReasonCode.UnspecifiedError,
  ReasonCode.ImplementationSpecificError,
  ReasonCode.NotAuthorized,
  ReasonCode.TopicNameInvalid,
  ReasonCode.PacketIdentifierInUse,
  ReasonCode.QuotaExceeded,
  ReasonCode.PayloadFormatInvalid,
]);

/** What PUBREL and PUBCOMP may say (MQTT 5 §3.6.2.1, §3.7.2.1). */
export const RELEASE_REASONS: ReadonlySet<number> = new Set([
  ReasonCode.Success,
  ReasonCode.PacketIdentifierNotFound,
]);

const properties = new Properties(Place.Acknowledgement);

/** Reads all that follows the packet identifier in PUBACK, PUBREC, PUBREL or PUBCOMP. */
export function readAcknowledgementReason(
  reader: ByteReader,
  version: ProtocolVersion,
  allowed: ReadonlySet<number>,
): ReasonCode {
  // As Mosquitto 2.0 does, pass over whatever an MQTT 3.1 client adds.
  if (reader.remaining === 0 || version === 3) return ReasonCode.Success;
  if (version < 5) expectEnd(reader);
  const reason = readReason(reader, allowed);
  properties.read(reader, reader.remaining > 0);
  expectEnd(reader);
  return reason;
}

export function readReason(reader: ByteReader, allowed: ReadonlySet<number>): ReasonCode {
  const code = reader.u8();
  if (!allowed.has(code)) throw violation(`reason code 0x${code.toString(16)} is not allowed here`);
  return code as ReasonCode;
}

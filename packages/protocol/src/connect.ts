import { isUtf8 } from "node:buffer";
import { assembleMessage } from "./assemble-message.ts";
import type { ByteReader } from "./byte-reader.ts";
import { ownCopy } from "./bytes.ts";
import { expectEnd, readString } from "./fields.ts";
import { checkFlags } from "./fixed-header.ts";
import type { Message } from "./message.ts";
import { Properties } from "./properties.ts";
import { Place, Property } from "./property-rules.ts";
import { malformed, ProtocolError, violation } from "./protocol-error.ts";
import { ReasonCode } from "./reason-code.ts";
import { checkTopic } from "./topic-name.ts";
import type { ProtocolVersion, QoS } from "./wire.ts";

/** The Session Expiry Interval of a session that is kept for ever. */
export const NEVER_EXPIRES = 0xffff_ffff;

export interface Will {
  readonly message: Message;
  readonly delaySeconds: number;
}

/** A CONNECT of any version, in MQTT 5's terms and with its defaults filled in. */
export interface Connect {
  readonly version: ProtocolVersion;
  /** Another broker, in Mosquitto's bridge mode. */
  readonly isBridge: boolean;
  /** Empty if the client wants one assigned. */
  readonly clientId: string;
  readonly cleanStart: boolean;
  readonly keepAliveSeconds: number;
  readonly sessionExpirySeconds: number;
  readonly receiveMaximum: number;
  readonly packetBytesMax: number;
  readonly topicAliasMaximum: number;
  readonly wantsProblemInformation: boolean;
  readonly username?: string;
  readonly password?: Buffer;
  readonly will?: Will;
}

/** What is known of a client so far: enough to name and to answer one whose CONNECT is refused. */
export interface Peer {
  version: ProtocolVersion | undefined;
  clientId: string | undefined;
  packetBytesMax: number;
}

const Flag = {
  Reserved: 0x01,
  CleanStart: 0x02,
  Will: 0x04,
  WillQoS: 0x18,
  WillRetain: 0x20,
  Password: 0x40,
  Username: 0x80,
} as const;

const BRIDGE_BIT = 0x80;
const LEVELS_BY_NAME = new Map([
  ["MQIsdp", [3, 3 | BRIDGE_BIT]],
  ["MQTT", [4, 4 | BRIDGE_BIT, 5]],
]);

const properties = new Properties(Place.Connect);
const willProperties = new Properties(Place.Will);

/** Fills in `peer` as it goes, so that what was read before a fault is not lost. */
export function readConnect(
  reader: ByteReader,
  headerFlags: number,
  peer: Peer,
  topicLevelsMax: number,
  nowMs: number,
): Connect {
  const level = readLevel(reader, headerFlags);
  const version = (peer.version = (level & ~BRIDGE_BIT) as ProtocolVersion);
  const flags = reader.u8();
  const keepAliveSeconds = reader.u16();
  properties.read(reader, version === 5);
  peer.packetBytesMax = properties.number(Property.MaximumPacketSize) ?? Infinity;
  const clientId = (peer.clientId = readString(reader));

  // MQTT 3.1 calls these bits unused.
  if (version > 3) checkUnusedFlags(flags);
  const will =
    flags & Flag.Will ? readWill(reader, flags, version, topicLevelsMax, nowMs) : undefined;
  const username = flags & Flag.Username ? readUsername(reader, version) : undefined;
  const password = flags & Flag.Password ? readCredential(reader, version) : undefined;
  if (version < 5 && password !== undefined && !(flags & Flag.Username)) {
    throw malformed("there is a password without a user name"); // [MQTT3-3.1.2-22]
  }
  expectEnd(reader);

  const cleanStart = (flags & Flag.CleanStart) !== 0;
  const problem = clientIdProblem(clientId, version, cleanStart);
  if (problem !== undefined) throw new ProtocolError(ReasonCode.ClientIdentifierNotValid, problem);
  checkAuthentication();
  const impliedExpirySeconds = version === 5 || cleanStart ? 0 : NEVER_EXPIRES;
  return {
    version,
    isBridge: (level & BRIDGE_BIT) !== 0,
    clientId,
    cleanStart,
    keepAliveSeconds,
    sessionExpirySeconds: properties.number(Property.SessionExpiryInterval) ?? impliedExpirySeconds,
    receiveMaximum: properties.number(Property.ReceiveMaximum) ?? 0xffff,
    packetBytesMax: peer.packetBytesMax,
    topicAliasMaximum: properties.number(Property.TopicAliasMaximum) ?? 0,
    wantsProblemInformation: properties.number(Property.RequestProblemInformation) !== 0,
    username,
    password,
    will,
  };
}

function readLevel(reader: ByteReader, headerFlags: number): number {
  const name = readString(reader);
  if (name !== "MQIsdp") checkFlags(headerFlags, 0);
  const levels = LEVELS_BY_NAME.get(name);
  if (levels === undefined) throw violation("the protocol is not MQTT"); // [MQTT5-3.1.2-1]
  const level = reader.u8();
  if (levels.includes(level)) return level;
  // [MQTT5-3.1.2-2] [MQTT3-3.1.2-2]
  throw new ProtocolError(
    ReasonCode.UnsupportedProtocolVersion,
    `protocol level ${level} is not supported`,
  );
}

function checkUnusedFlags(flags: number): void {
  if (flags & Flag.Reserved) throw malformed("CONNECT's reserved flag is set"); // [MQTT5-3.1.2-3]
  if (!(flags & Flag.Will) && flags & (Flag.WillQoS | Flag.WillRetain)) {
    throw malformed("will flags are set without a will"); // [MQTT5-3.1.2-11] [MQTT5-3.1.2-13]
  }
}

function readUsername(reader: ByteReader, version: ProtocolVersion): string | undefined {
  if (version > 3) return readString(reader);
  // As in Mosquitto, a name that is not text counts as none.
  const name = readCredential(reader, version);
  return name && isUtf8(name) && !name.includes(0) ? name.toString() : undefined;
}

/** In MQTT 3.1 the packet's length outranks the flags: it may end before a field's bytes begin. */
function readCredential(reader: ByteReader, version: ProtocolVersion): Buffer | undefined {
  if (version === 3 && reader.remaining === 0) return undefined;
  const size = reader.u16();
  if (version === 3 && reader.remaining === 0 && size > 0) return undefined;
  return ownCopy(reader.slice(size));
}

function readWill(
  reader: ByteReader,
  flags: number,
  version: ProtocolVersion,
  topicLevelsMax: number,
  nowMs: number,
): Will {
  if ((flags & Flag.WillQoS) === Flag.WillQoS) throw malformed("the will's QoS is 3");
  willProperties.read(reader, version === 5);
  const topic = readString(reader);
  checkTopic(topic, topicLevelsMax);
  const parts = {
    topic,
    qos: ((flags & Flag.WillQoS) >> 3) as QoS,
    retain: (flags & Flag.WillRetain) !== 0,
    source: reader.bytes,
    properties: willProperties,
    payload: reader.slice(reader.u16()),
  };
  return {
    message: assembleMessage(parts, nowMs).detached(),
    delaySeconds: willProperties.number(Property.WillDelayInterval) ?? 0,
  };
}

function clientIdProblem(
  clientId: string,
  version: ProtocolVersion,
  cleanStart: boolean,
): string | undefined {
  // Client ids end up on operators' terminals.
  if (/\p{Control}/u.test(clientId)) return "the client id contains a control character";
  if (clientId !== "") return undefined;
  if (version === 3) return "MQTT 3.1 needs a client id";
  // [MQTT3-3.1.3-8]
  return version === 4 && !cleanStart ? "a persistent session needs a client id" : undefined;
}

function checkAuthentication(): void {
  if (properties.has(Property.AuthenticationMethod)) {
    throw new ProtocolError(
      ReasonCode.BadAuthenticationMethod,
      "enhanced authentication is not offered",
    );
  }
  if (properties.has(Property.AuthenticationData)) {
    throw violation("there is Authentication Data without a method");
  }
}

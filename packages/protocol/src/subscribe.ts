import { filterProblem, parseSubscriptionFilter } from "@dunlin/topic";
import type { ByteReader } from "./byte-reader.ts";
import type { Connect } from "./connect.ts";
import { readPacketId, readString } from "./fields.ts";
import { Properties } from "./properties.ts";
import { Place, Property } from "./property-rules.ts";
import { malformed, ProtocolError, violation } from "./protocol-error.ts";
import { ReasonCode } from "./reason-code.ts";
import { ANY_LEVELS } from "./topic-name.ts";
import type { ProtocolVersion, QoS } from "./wire.ts";

export interface SubscriptionRequest {
  /** As the client sent it, with any `$share/<group>/`. */
  readonly text: string;
  readonly filter: string;
  readonly shareName: string | undefined;
  readonly qos: QoS;
  readonly noLocal: boolean;
  readonly retainAsPublished: boolean;
  readonly retainHandling: 0 | 1 | 2;
  /** The code for SUBACK, if the filter is well formed but over a limit. */
  readonly refusal: ReasonCode | undefined;
}

export interface Subscribe {
  readonly packetId: number;
  /** 0 if there is none. */
  readonly subscriptionId: number;
  readonly requests: SubscriptionRequest[];
}

export interface Unsubscribe {
  readonly packetId: number;
  readonly texts: string[];
}

/** What a client's version and role change about its subscriptions. */
type Subscriber = Pick<Connect, "version" | "isBridge">;

/** A filter can take four bytes to send and a hundred to hold, so packet size is no bound. */
export const FILTERS_PER_PACKET_MAX = 100_000;

const Option = {
  QoS: 0x03,
  NoLocal: 0x04,
  RetainAsPublished: 0x08,
  RetainHandling: 0x30,
  Reserved: 0xc0,
} as const;

const subscribeProperties = new Properties(Place.Subscribe);
const unsubscribeProperties = new Properties(Place.Unsubscribe);

export function readSubscribe(
  reader: ByteReader,
  subscriber: Subscriber,
  topicLevelsMax: number,
): Subscribe {
  const packetId = readPacketId(reader);
  subscribeProperties.read(reader, subscriber.version === 5);
  return {
    packetId,
    subscriptionId: subscribeProperties.number(Property.SubscriptionIdentifier) ?? 0,
    requests: readList(reader, subscriber.version, () =>
      readRequest(reader, subscriber, topicLevelsMax),
    ),
  };
}

export function readUnsubscribe(reader: ByteReader, version: ProtocolVersion): Unsubscribe {
  const packetId = readPacketId(reader);
  unsubscribeProperties.read(reader, version === 5);
  return { packetId, texts: readList(reader, version, () => readFilter(reader)) };
}

function readList<T>(reader: ByteReader, version: ProtocolVersion, readItem: () => T): T[] {
  // [MQTT5-3.8.3-2] [MQTT5-3.10.3-2]
  if (reader.remaining === 0 && version > 3) throw violation("the packet names no filter");
  const items: T[] = [];
  while (reader.remaining > 0) {
    if (items.length === FILTERS_PER_PACKET_MAX) {
      throw new ProtocolError(
        ReasonCode.QuotaExceeded,
        `the packet names more than ${FILTERS_PER_PACKET_MAX} filters`,
      );
    }
    items.push(readItem());
  }
  return items;
}

function readFilter(reader: ByteReader): string {
  const text = readString(reader);
  const problem = filterProblem(text, ANY_LEVELS);
  if (problem !== undefined) throw new ProtocolError(ReasonCode.TopicFilterInvalid, problem);
  return text;
}

function readRequest(
  reader: ByteReader,
  { version, isBridge }: Subscriber,
  topicLevelsMax: number,
): SubscriptionRequest {
  const text = readFilter(reader);
  const { filter, shareName } = parseSubscriptionFilter(text);
  let options = readOptions(reader, version);
  if (shareName === undefined) {
    // A bridge must not get its own messages back, and must pass the retain flag on.
    if (isBridge) options |= Option.NoLocal | Option.RetainAsPublished;
  } else if (options & Option.NoLocal) {
    throw violation("No Local is set on a shared subscription"); // [MQTT5-3.8.3-4]
  }
  const isTooDeep = filterProblem(text, topicLevelsMax) !== undefined;
  return {
    text,
    filter,
    shareName,
    qos: (options & Option.QoS) as QoS,
    noLocal: (options & Option.NoLocal) !== 0,
    retainAsPublished: (options & Option.RetainAsPublished) !== 0,
    retainHandling: ((options & Option.RetainHandling) >> 4) as 0 | 1 | 2,
    refusal: isTooDeep ? ReasonCode.TopicFilterInvalid : undefined,
  };
}

function readOptions(reader: ByteReader, version: ProtocolVersion): number {
  // MQTT 3.1 calls the other bits unused.
  const options = version === 3 ? reader.u8() & Option.QoS : reader.u8();
  if (options & (version === 5 ? Option.Reserved : ~Option.QoS)) {
    throw malformed("a reserved subscription option is set"); // [MQTT5-3.8.3-5]
  }
  if ((options & Option.QoS) === Option.QoS) throw violation("the requested QoS is 3");
  if ((options & Option.RetainHandling) === Option.RetainHandling) {
    throw violation("Retain Handling is 3");
  }
  return options;
}

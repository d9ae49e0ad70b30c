// What requests, outputs and the journal's entries have in common. These layouts are stored, so they
// change only with the journal's format version.
import {
  encodedSize,
  readMessage,
  writeMessage,
  type ByteReader,
  type ByteWriter,
  type Message,
} from "@dunlin/protocol";

/**
 * Names one QoS 2 message for good, so that an inbox that is given it twice delivers it once.
 * A client id and packet id would not do: packet ids are reused.
 */
export interface Origin {
  readonly series: string;
  readonly number: number;
  /** No lower number of this series will be routed again, so inboxes may forget those. */
  readonly floor: number;
}

export function writeOrigin(writer: ByteWriter, origin: Origin | undefined): void {
  writer.u8(origin === undefined ? 0 : 1);
  if (origin === undefined) return;
  writer.text(origin.series);
  writer.uint(origin.number);
  writer.uint(origin.floor);
}

export function readOrigin(reader: ByteReader): Origin | undefined {
  if (reader.u8() === 0) return undefined;
  return { series: reader.text(), number: reader.uint(), floor: reader.uint() };
}

/** How one inbox delivers a message. It is stored, so a resend is the same whatever has changed. */
export interface DeliveryOptions {
  readonly qos: 1 | 2;
  /** For a session, the retain flag. For a group, whether a persistent member may read the message. */
  readonly flag: boolean;
  readonly subscriptionIds: readonly number[];
}

const [QOS2_BIT, FLAG_BIT, IDS_BIT] = [1, 2, 4];

/** All those that have no subscription id, so that most deliveries allocate nothing. */
export const PLAIN_OPTIONS: readonly DeliveryOptions[] = [0, 1, 2, 3].map((bits) => ({
  qos: bits & QOS2_BIT ? 2 : 1,
  flag: (bits & FLAG_BIT) !== 0,
  subscriptionIds: [],
}));

/** An index into PLAIN_OPTIONS. */
export function plainIndexOf(qos: number, flag: boolean): number {
  return (qos === 2 ? QOS2_BIT : 0) | (flag ? FLAG_BIT : 0);
}

export function deliveryOptions(
  qos: number,
  flag: boolean,
  subscriptionIds: readonly number[] = PLAIN_OPTIONS[0]!.subscriptionIds,
): DeliveryOptions {
  const plain = PLAIN_OPTIONS[plainIndexOf(qos, flag)]!;
  return subscriptionIds.length === 0 ? plain : { qos: plain.qos, flag, subscriptionIds };
}

export function writeOptions(writer: ByteWriter, options: DeliveryOptions): void {
  const { qos, flag, subscriptionIds } = options;
  if (subscriptionIds.length === 0) return writer.u8(plainIndexOf(qos, flag));
  writer.u8(plainIndexOf(qos, flag) | IDS_BIT);
  writer.uint(subscriptionIds.length);
  for (const id of subscriptionIds) writer.uint(id);
}

export function readOptions(reader: ByteReader): DeliveryOptions {
  const bits = reader.u8();
  const plain = PLAIN_OPTIONS[bits % IDS_BIT]!;
  if (bits < IDS_BIT) return plain;
  const subscriptionIds: number[] = [];
  for (let left = reader.uint(); left > 0; left--) subscriptionIds.push(reader.uint());
  return { qos: plain.qos, flag: plain.flag, subscriptionIds };
}

/** What the edge knew of a message for a connector. It lies beside the message, out of a client's reach. */
export interface Stamp {
  /** No other message has it. */
  readonly id: string;
  readonly atMs: number;
  readonly tenant: string;
  readonly clientId: string;
  readonly user: string | undefined;
  /** Why and when the far side refused it, while it is set aside. */
  readonly refusal?: { readonly reason: string; readonly atMs: number } | undefined;
}

type StoredStamp = [string, number, string, string, string | null, Stamp["refusal"]?];

function encodeStamp({ id, atMs, tenant, clientId, user, refusal }: Stamp): Buffer {
  const fields: StoredStamp = [id, atMs, tenant, clientId, user ?? null];
  if (refusal !== undefined) fields.push(refusal);
  return Buffer.from(JSON.stringify(fields));
}

function readStamp(reader: ByteReader, size: number): Stamp {
  const text = reader.bytes.toString("utf8", reader.skip(size), reader.at);
  const [id, atMs, tenant, clientId, user, refusal] = JSON.parse(text) as StoredStamp;
  return { id, atMs, tenant, clientId, user: user ?? undefined, refusal };
}

/** A message as inboxes keep it. A partition's owner reads only its publisher and its expiry. */
export interface Parcel {
  readonly message: Message;
  /** A hash of the publisher, for groups that keep each publisher with one member. */
  readonly publisher: number;
  /** Only in a connector's inboxes. */
  readonly stamp?: Stamp;
}

/** Without a stamp. */
export function parcelBytesOf(message: Message): number {
  return 4 + 2 + (message.trace?.length ?? 0) + encodedSize(message);
}

/** After its length, as `ByteWriter.sized` would write it. */
export function writeParcel(
  writer: ByteWriter,
  message: Message,
  publisher: number,
  stamp?: Stamp,
): void {
  const { trace = "" } = message; // in ASCII
  const stamped = stamp && encodeStamp(stamp);
  writer.uint(parcelBytesOf(message) + (stamped?.length ?? 0));
  writer.u32(publisher);
  writer.text(trace);
  writeMessage(writer, message);
  if (stamped !== undefined) writer.append(stamped);
}

export function publisherOf(parcel: Buffer): number {
  return parcel.readUInt32BE();
}

/** In the first byte of what `writeMessage` writes, which then goes on with the time. */
const EXPIRES_FLAG = 0b1000;

/** When the message of the parcel in that range expires, or 0. It decodes nothing else. */
export function expiryOfParcel(bytes: Buffer, start: number, end: number): number {
  if (end - start < 6) return 0;
  const at = start + 6 + bytes.readUInt16BE(start + 4);
  return at + 9 <= end && bytes[at]! & EXPIRES_FLAG ? bytes.readDoubleBE(at + 1) : 0;
}

export function traceOf(parcel: Buffer): string | undefined {
  const traceBytes = parcel.readUInt16BE(4);
  return traceBytes === 0 ? undefined : parcel.toString("latin1", 6, 6 + traceBytes);
}

/** Call once its length has been read. */
export function readParcel(reader: ByteReader, size = reader.remaining): Parcel {
  const end = reader.at + size;
  const publisher = reader.u32();
  const traceBytes = reader.u16();
  const trace = traceBytes === 0 ? undefined : reader.slice(traceBytes).toString();
  const message = readMessage(reader);
  message.trace = trace;
  if (reader.at === end) return { message, publisher };
  return { message, publisher, stamp: readStamp(reader, end - reader.at) };
}

export function writeJson(writer: ByteWriter, value: unknown): void {
  writer.sized(Buffer.from(JSON.stringify(value)));
}

export function readJson(reader: ByteReader): unknown {
  const start = reader.skip(reader.uint());
  return JSON.parse(reader.bytes.toString("utf8", start, reader.at));
}

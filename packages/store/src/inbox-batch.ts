import {
  ByteReader,
  ByteWriter,
  readMessage,
  writeMessage,
  type Message,
  type QoS,
} from "@dunlin/protocol";
import { checkFormatVersion, decoding, FORMAT_VERSION, FormatError } from "@dunlin/wire";
import { readOrigin, writeOrigin, type Origin } from "./origin.ts";
import type { Entry } from "./ports.ts";

/** A message, with all that its delivery needs: a resend is the same whatever has changed since. */
export interface InboxEntry {
  readonly message: Message;
  readonly qos: QoS;
  readonly retain: boolean;
  readonly subscriptionIds: readonly number[];
  /** A hash of the publisher, for groups that keep each publisher with one member. */
  readonly publisher: number;
  readonly origin: Origin | undefined;
}

const QOS_BITS = 0b011;
const RETAIN_BIT = 0b100;
const TRACE_BIT = 0b1000;

export function encodeBatch(entries: Iterable<InboxEntry>): Buffer {
  const writer = new ByteWriter();
  writer.u8(FORMAT_VERSION);
  for (const entry of entries) {
    const { trace } = entry.message;
    writer.u8(entry.qos | (entry.retain ? RETAIN_BIT : 0) | (trace === undefined ? 0 : TRACE_BIT));
    writer.u32(entry.publisher);
    writer.varint(entry.subscriptionIds.length);
    for (const id of entry.subscriptionIds) writer.varint(id);
    writeOrigin(writer, entry.origin);
    writeMessage(writer, entry.message);
    if (trace !== undefined) writer.text(trace);
  }
  return writer.take();
}

export function decodeBatch(bytes: Buffer, what: string): InboxEntry[] {
  return decoding(what, () => {
    const reader = new ByteReader(bytes);
    checkFormatVersion(reader.u8(), what);
    const entries: InboxEntry[] = [];
    do {
      const flags = reader.u8();
      if ((flags & QOS_BITS) === QOS_BITS) throw new FormatError(`${what} is damaged`);
      const publisher = reader.u32();
      const subscriptionIds: number[] = [];
      for (let left = reader.varint(); left > 0; left--) subscriptionIds.push(reader.varint());
      const origin = readOrigin(reader);
      const message = readMessage(reader);
      if (flags & TRACE_BIT) message.trace = reader.text();
      const [qos, retain] = [(flags & QOS_BITS) as QoS, (flags & RETAIN_BIT) !== 0];
      entries.push({ message, qos, retain, subscriptionIds, publisher, origin });
    } while (reader.remaining > 0);
    return entries;
  });
}

export function decodeStoredBatch({ revision, value }: Entry, inbox: string): InboxEntry[] {
  return decodeBatch(value, `batch ${revision} of inbox ${inbox}`);
}

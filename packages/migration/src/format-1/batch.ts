// An entry of the old inboxes stream: a version byte, then one or more messages for one inbox.
import { ByteReader, readMessage, type Message } from "@dunlin/protocol";
import { decoding, FormatError, type Origin } from "@dunlin/wire";

export interface OldEntry {
  readonly message: Message;
  readonly qos: number;
  readonly retain: boolean;
  readonly subscriptionIds: readonly number[];
  readonly publisher: number;
  readonly origin: Origin | undefined;
}

const QOS_BITS = 0b011;
const RETAIN_BIT = 0b100;
const TRACE_BIT = 0b1000;

export function decodeBatch(bytes: Buffer, what: string): OldEntry[] {
  return decoding(what, () => {
    const reader = new ByteReader(bytes);
    if (reader.u8() !== 1) throw new FormatError(`${what} is not of format 1`);
    const entries: OldEntry[] = [];
    do entries.push(readEntry(reader));
    while (reader.remaining > 0);
    return entries;
  });
}

function readEntry(reader: ByteReader): OldEntry {
  const flags = reader.u8();
  const [qos, retain] = [flags & QOS_BITS, (flags & RETAIN_BIT) !== 0];
  if (qos > 2) throw new RangeError("there is no such QoS");
  const publisher = reader.u32();
  const subscriptionIds: number[] = [];
  for (let left = reader.varint(); left > 0; left--) subscriptionIds.push(reader.varint());
  const origin =
    reader.u8() === 0
      ? undefined
      : { series: reader.text(), number: reader.f64(), floor: reader.f64() };
  const message = readMessage(reader);
  if (flags & TRACE_BIT) message.trace = reader.text();
  return { message, qos, retain, subscriptionIds, publisher, origin };
}

import { ByteReader, ByteWriter, readMessage, writeMessage, type Message } from "@dunlin/protocol";
import { checkFormatVersion, decoding, writtenVersion } from "@dunlin/wire";

/** A value of the retained bucket. */
export interface Retained {
  readonly tenant: string;
  readonly message: Message;
}

export function encodeRetained({ tenant, message }: Retained): Buffer {
  const writer = new ByteWriter();
  writer.u8(writtenVersion("retained"));
  writer.text(tenant);
  writeMessage(writer, message);
  return writer.take();
}

export function decodeRetained(key: string, value: Buffer): Retained {
  const what = `retained message ${key}`;
  return decoding(what, () => {
    const reader = new ByteReader(value);
    checkFormatVersion("retained", reader.u8(), what);
    return { tenant: reader.text(), message: readMessage(reader) };
  });
}

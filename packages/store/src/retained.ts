import { crc32 } from "node:zlib";
import { ByteReader, ByteWriter, readMessage, writeMessage, type Message } from "@dunlin/protocol";
import { checkFormatVersion, decoding, FormatError, writtenVersion } from "@dunlin/wire";

const CHECKSUM_BYTES = 4;

/** A value of the retained bucket. A CRC-32 follows it, unless release 0.1 wrote it. */
export interface Retained {
  readonly tenant: string;
  readonly message: Message;
}

export function encodeRetained({ tenant, message }: Retained): Buffer {
  const writer = new ByteWriter();
  writer.u8(writtenVersion("retained"));
  writer.text(tenant);
  writeMessage(writer, message);
  writer.u32(0);
  const value = writer.take();
  value.writeUInt32BE(crc32(value.subarray(0, -CHECKSUM_BYTES)), value.length - CHECKSUM_BYTES);
  return value;
}

export function decodeRetained(key: string, value: Buffer): Retained {
  const what = `retained message ${key}`;
  return decoding(what, () => {
    const reader = new ByteReader(value);
    checkFormatVersion("retained", reader.u8(), what);
    const retained = { tenant: reader.text(), message: readMessage(reader) };
    const checked = value.subarray(0, reader.at);
    if (reader.remaining > 0 && reader.u32() !== crc32(checked))
      throw new FormatError(`${what} is damaged`);
    return retained;
  });
}

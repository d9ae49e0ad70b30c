import { ByteReader } from "./byte-reader.ts";
import type { MessageProperties } from "./create-message.ts";
import type { Message } from "./message.ts";
import { Property } from "./property-rules.ts";

export interface DecodedProperties extends MessageProperties {
  payloadFormatIndicator?: boolean;
  messageExpiryInterval?: number;
  contentType?: string;
  responseTopic?: string;
  correlationData?: Buffer;
  userProperties?: [name: string, value: string][];
}

/** A message holds only these six properties, and they have been validated. */
export function propertiesOf(message: Message): DecodedProperties {
  const found: DecodedProperties = {};
  if (message.propertiesSize === 0) return found;
  const reader = new ByteReader(message.bytes, message.propertiesStart, message.payloadStart);
  const bytes = (): Buffer => reader.slice(reader.u16());
  const text = (): string => bytes().toString();
  while (reader.remaining > 0) {
    const id = reader.u8();
    if (id === Property.PayloadFormatIndicator) found.payloadFormatIndicator = reader.u8() === 1;
    else if (id === Property.MessageExpiryInterval) found.messageExpiryInterval = reader.u32();
    else if (id === Property.ContentType) found.contentType = text();
    else if (id === Property.ResponseTopic) found.responseTopic = text();
    else if (id === Property.CorrelationData) found.correlationData = bytes();
    else (found.userProperties ??= []).push([text(), text()]);
  }
  return found;
}

export { Backlog } from "./backlog.ts";
export { ByteReader } from "./byte-reader.ts";
export { ByteWriter } from "./byte-writer.ts";
export { unpooled } from "./bytes.ts";
export { NEVER_EXPIRES, type Connect } from "./connect.ts";
export { createMessage, type MessageFields } from "./create-message.ts";
export type { Disconnect } from "./disconnect.ts";
export { bodyStart, packetSize, SIZE_UNKNOWN } from "./fixed-header.ts";
export { Message } from "./message.ts";
export {
  decodeMessage,
  encodedSize,
  encodeMessage,
  readMessage,
  writeMessage,
} from "./message-codec.ts";
export { propertiesOf } from "./message-properties.ts";
export { PacketEncoder, type Connack } from "./packet-encoder.ts";
export { Publish5Writer } from "./publish-writer.ts";
export { PacketStream, type PacketHandler, type StreamLimits } from "./packet-stream.ts";
export { Property } from "./property-rules.ts";
export { ProtocolError } from "./protocol-error.ts";
export { isFailure, ReasonCode, reasonName } from "./reason-code.ts";
export { isAtRelayed, readRelayed, relayVersion, writeRelayed } from "./relay.ts";
export type { Subscribe, SubscriptionRequest, Unsubscribe } from "./subscribe.ts";
export type { ProtocolVersion, QoS } from "./wire.ts";

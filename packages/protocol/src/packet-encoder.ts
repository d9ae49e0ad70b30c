import type { Packet } from "mqtt-packet";
import { RECEIPT_REASONS } from "./acknowledgement.ts";
import type { ByteWriter } from "./byte-writer.ts";
import type { Connect } from "./connect.ts";
import { SERVER_DISCONNECT_REASONS } from "./disconnect.ts";
import { explained, generateFitting } from "./generate.ts";
import type { Message } from "./message.ts";
import { Publish5Writer, publishFirstByte, writePublish3 } from "./publish-writer.ts";
import { isFailure, ReasonCode } from "./reason-code.ts";
import { ACKNOWLEDGED_FLAGS, PacketType, type ProtocolVersion, type QoS } from "./wire.ts";

/** What a client is told when it is accepted. Before MQTT 5, only `sessionPresent` is sent. */
export interface Connack {
  readonly sessionPresent: boolean;
  readonly assignedClientId?: string;
  readonly serverKeepAliveSeconds?: number;
  readonly sessionExpirySeconds?: number;
  readonly receiveMaximum: number;
  readonly packetBytesMax: number;
  readonly topicAliasMaximum: number;
  readonly userProperties?: Record<string, string> | undefined;
}

/** Writes packets in the form that one client asked for in its CONNECT. */
export class PacketEncoder {
  readonly #version: ProtocolVersion;
  readonly #packetBytesMax: number;
  readonly #wantsProblemInformation: boolean;
  readonly #publish5: Publish5Writer | undefined;

  /** `topicAliasMaximum` is the most aliases that we will keep for a client that takes them. */
  constructor(connect: Connect, topicAliasMaximum: number) {
    this.#version = connect.version;
    this.#packetBytesMax = connect.packetBytesMax;
    this.#wantsProblemInformation = connect.version === 5 && connect.wantsProblemInformation;
    const aliasMax = Math.min(connect.topicAliasMaximum, topicAliasMaximum);
    this.#publish5 =
      connect.version === 5 ? new Publish5Writer(connect.packetBytesMax, aliasMax) : undefined;
  }

  /** False, with nothing written, if even the shortest true CONNACK is too large for the client. */
  connack(writer: ByteWriter, connack: Connack): boolean {
    const sessionPresent = connack.sessionPresent && this.#version > 3; // MQTT 3.1 has no such flag.
    const packet = { cmd: "connack", sessionPresent, returnCode: 0, reasonCode: 0 } as const;
    // These overrule the client, so it must hear them. Our limits can go unsaid if they do not fit.
    const binding = {
      assignedClientIdentifier: connack.assignedClientId,
      serverKeepAlive: connack.serverKeepAliveSeconds,
      sessionExpiryInterval: connack.sessionExpirySeconds,
    };
    const { receiveMaximum, packetBytesMax: maximumPacketSize, topicAliasMaximum } = connack;
    const { userProperties } = connack;
    const forms = [
      { receiveMaximum, maximumPacketSize, topicAliasMaximum, userProperties, ...binding },
      { receiveMaximum, maximumPacketSize, topicAliasMaximum, ...binding },
      { receiveMaximum, maximumPacketSize, ...binding },
      { receiveMaximum, ...binding },
      binding,
    ].map((properties) => ({ properties, ...packet }));
    return this.#writeFitting(writer, forms);
  }

  /** False, with nothing written, if the packet is over the client's Maximum Packet Size. */
  publish(
    writer: ByteWriter,
    message: Message,
    qos: QoS,
    retain: boolean,
    packetId: number,
    dup: boolean,
    subscriptionIds: readonly number[],
    nowMs: number,
  ): boolean {
    const firstByte = publishFirstByte(qos, retain, dup);
    const id = qos === 0 ? 0 : packetId;
    if (this.#publish5 !== undefined) {
      return this.#publish5.write(writer, message, firstByte, id, subscriptionIds, nowMs);
    }
    writePublish3(writer, message, firstByte, id);
    return true;
  }

  /** Whether `publish` would write it now. */
  fits(message: Message, qos: QoS, subscriptionIds: readonly number[]): boolean {
    return this.#publish5?.fits(message, qos === 0 ? 0 : 1, subscriptionIds) ?? true;
  }

  /** Before MQTT 5 every PUBACK means success: to refuse a message, close the connection. */
  puback(writer: ByteWriter, packetId: number, reason: ReasonCode, reasonString?: string): void {
    this.#receipt(writer, "puback", packetId, reason, reasonString);
  }

  pubrec(writer: ByteWriter, packetId: number, reason: ReasonCode, reasonString?: string): void {
    this.#receipt(writer, "pubrec", packetId, reason, reasonString);
  }

  pubrel(writer: ByteWriter, packetId: number, reason: ReasonCode = ReasonCode.Success): void {
    this.#acknowledge(writer, (PacketType.Pubrel << 4) | ACKNOWLEDGED_FLAGS, packetId, reason);
  }

  pubcomp(writer: ByteWriter, packetId: number, reason: ReasonCode): void {
    this.#acknowledge(writer, PacketType.Pubcomp << 4, packetId, reason);
  }

  pingresp(writer: ByteWriter): void {
    writer.u8(PacketType.Pingresp << 4);
    writer.u8(0);
  }

  /** Each reason is the granted QoS, or a failure. */
  suback(
    writer: ByteWriter,
    packetId: number,
    reasons: readonly number[],
    reasonString?: string,
  ): void {
    // Only MQTT 3.1 may subscribe to nothing, and the codec refuses to write the answer.
    if (reasons.length === 0) {
      return this.#acknowledge(writer, PacketType.Suback << 4, packetId, ReasonCode.Success);
    }
    const granted = reasons.map((reason) =>
      this.#version < 5 && isFailure(reason) ? ReasonCode.UnspecifiedError : reason,
    );
    const packet = { cmd: "suback", messageId: packetId, granted } as const;
    const explanation = this.#wantsProblemInformation ? reasonString : undefined;
    this.#writeFitting(writer, explained(packet, explanation));
  }

  unsuback(writer: ByteWriter, packetId: number, reasons: readonly number[]): void {
    this.#writeFitting(writer, [{ cmd: "unsuback", messageId: packetId, granted: [...reasons] }]);
  }

  /** Writes nothing before MQTT 5, where a server can only close the connection. */
  disconnect(writer: ByteWriter, reason: ReasonCode, reasonString?: string): void {
    if (this.#version < 5) return;
    const reasonCode = SERVER_DISCONNECT_REASONS.has(reason) ? reason : ReasonCode.UnspecifiedError;
    // Request Problem Information does not apply to DISCONNECT [MQTT5-3.1.2-29].
    this.#writeFitting(writer, explained({ cmd: "disconnect", reasonCode }, reasonString));
  }

  #receipt(
    writer: ByteWriter,
    cmd: "puback" | "pubrec",
    packetId: number,
    reason: ReasonCode,
    reasonString: string | undefined,
  ): void {
    const isAllowed = reason === ReasonCode.Success || RECEIPT_REASONS.has(reason);
    const reasonCode = isAllowed ? reason : ReasonCode.UnspecifiedError;
    if (reasonString !== undefined && this.#wantsProblemInformation) {
      const [form] = explained({ cmd, messageId: packetId, reasonCode }, reasonString);
      if (this.#writeFitting(writer, [form!])) return;
    }
    const type = cmd === "puback" ? PacketType.Puback : PacketType.Pubrec;
    this.#acknowledge(writer, type << 4, packetId, reasonCode);
  }

  /** At most five bytes, which any client that could take a CONNACK can take. */
  #acknowledge(writer: ByteWriter, firstByte: number, packetId: number, reason: ReasonCode): void {
    const hasReason = reason !== ReasonCode.Success && this.#version === 5;
    writer.u16((firstByte << 8) | (hasReason ? 3 : 2));
    writer.u16(packetId);
    if (hasReason) writer.u8(reason);
  }

  #writeFitting(writer: ByteWriter, forms: readonly Packet[]): boolean {
    const bytes = generateFitting(forms, this.#version, this.#packetBytesMax);
    writer.append(bytes);
    return bytes.length > 0;
  }
}

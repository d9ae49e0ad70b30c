import { readAcknowledgementReason, RECEIPT_REASONS, RELEASE_REASONS } from "./acknowledgement.ts";
import { Backlog } from "./backlog.ts";
import { ByteReader } from "./byte-reader.ts";
import { readConnect, type Connect, type Peer } from "./connect.ts";
import { readDisconnect, type Disconnect } from "./disconnect.ts";
import { expectEnd, readPacketId } from "./fields.ts";
import {
  bodyStart,
  checkFirstByte,
  checkFirstByteOfConnection,
  checkUnpadded,
  packetSize,
  SIZE_UNKNOWN,
  withoutUnusedFlags,
} from "./fixed-header.ts";
import type { Message } from "./message.ts";
import { ProtocolError } from "./protocol-error.ts";
import { PublishReader, type PublishLimits } from "./publish-reader.ts";
import { ReasonCode } from "./reason-code.ts";
import { refusingConnack } from "./refusal.ts";
import { readSubscribe, readUnsubscribe, type Subscribe, type Unsubscribe } from "./subscribe.ts";
import { PacketType, type ProtocolVersion } from "./wire.ts";

export interface StreamLimits extends PublishLimits {
  /** Of a whole packet, with its fixed header. */
  readonly packetBytesMax: number;
  readonly connectBytesMax: number;
  readonly connectTimeoutMs: number;
}

export interface PacketHandler {
  onConnect(connect: Connect): void;
  /** The message points into the chunk received. `packetId` is 0 at QoS 0. */
  onPublish(message: Message, packetId: number): void;
  onPuback(packetId: number, reason: ReasonCode): void;
  onPubrec(packetId: number, reason: ReasonCode): void;
  onPubrel(packetId: number): void;
  onPubcomp(packetId: number): void;
  onSubscribe(packet: Subscribe): void;
  onUnsubscribe(packet: Unsubscribe): void;
  onPingreq(): void;
  onDisconnect(packet: Disconnect): void;
}

type Phase = "awaitingConnect" | "awaitingAccept" | "connected" | "closed";

/**
 * Turns the bytes from one client into calls on a handler, and keeps the rules on which packet may
 * come when. Only valid packets reach the handler; the first fault closes the stream and is thrown.
 */
export class PacketStream {
  /** Whole packets handled. The caller may reset it. */
  packetCount = 0;
  readonly #publishReader: PublishReader;
  /** The start of one packet; or, while awaiting `accept`, all that has followed CONNECT. */
  readonly #backlog = new Backlog();
  readonly #peer: Peer = { version: undefined, clientId: undefined, packetBytesMax: Infinity };
  #phase: Phase = "awaitingConnect";
  #wasAccepted = false;
  #isBridge = false;
  #sessionExpirySeconds = 0;
  #keepAliveMs = 0;
  #silentMs = 0;
  #heardSinceTick = true;

  constructor(
    private readonly limits: StreamLimits,
    private readonly handler: PacketHandler,
  ) {
    this.#publishReader = new PublishReader(limits);
  }

  /** Known as soon as it has been read, even if the rest of CONNECT is malformed. */
  get version(): ProtocolVersion | undefined {
    return this.#peer.version;
  }

  /** Likewise. It is the id that the client sent, so it may be empty. */
  get clientId(): string | undefined {
    return this.#peer.clientId;
  }

  /** The bytes waiting for `accept`. The caller bounds them, by pausing the socket. */
  get heldBytes(): number {
    return this.#phase === "awaitingAccept" ? this.#backlog.size : 0;
  }

  /** Those, or as much of one packet as has come. */
  get unhandledBytes(): number {
    return this.#backlog.size;
  }

  /** Messages point into `chunk`, so it must never be written to again. */
  receive(chunk: Buffer, nowMs: number): void {
    if (this.#phase === "connected" && chunk.length > 0) this.#heardSinceTick = true;
    try {
      const start = this.#finishPartialPacket(chunk, nowMs);
      const rest = this.#handleWholePackets(chunk, start, nowMs);
      if (rest < chunk.length && this.#phase !== "closed") {
        this.#backlog.add(chunk, rest, chunk.length);
      }
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** Call once CONNACK is written. Handles the held bytes, so it throws as `receive` does. */
  accept(keepAliveSeconds: number, nowMs: number): void {
    if (this.#phase !== "awaitingAccept") return;
    this.#phase = "connected";
    this.#wasAccepted = true;
    this.#keepAliveMs = keepAliveSeconds * 1000;
    this.#heardSinceTick = true;
    if (this.#backlog.size > 0) this.receive(this.#backlog.take(), nowMs);
  }

  /** Ignores all further bytes, even the rest of a chunk that is being handled. */
  close(): void {
    this.#phase = "closed";
    this.#backlog.clear();
  }

  /**
   * Adds up silence; if there has been too much, closes the stream and says why. A tick in which the
   * client was heard counts for nothing, so a time-out may be late but is never early.
   */
  onTick(elapsedMs: number): ProtocolError | undefined {
    this.#silentMs = this.#heardSinceTick ? 0 : this.#silentMs + elapsedMs;
    this.#heardSinceTick = false;
    const problem = this.#silenceProblem();
    if (problem === undefined) return undefined;
    this.close();
    return new ProtocolError(ReasonCode.KeepAliveTimeout, problem);
  }

  /** The last word, if any is allowed, for a client that is turned away before `accept`. */
  refusal(error: ProtocolError): Buffer | undefined {
    return this.#wasAccepted ? undefined : refusingConnack(this.#peer, error);
  }

  get #isReading(): boolean {
    return this.#phase === "connected" || this.#phase === "awaitingConnect";
  }

  #silenceProblem(): string | undefined {
    const { connectTimeoutMs } = this.limits;
    if (this.#phase === "awaitingConnect" && this.#silentMs >= connectTimeoutMs) {
      return `no CONNECT came within ${connectTimeoutMs} ms`;
    }
    const silentMsMax = this.#keepAliveMs * 1.5; // [MQTT5-3.1.2-22] [MQTT3-3.1.2-24]
    if (this.#phase === "connected" && silentMsMax > 0 && this.#silentMs >= silentMsMax) {
      return `nothing came for ${silentMsMax} ms`;
    }
    return undefined;
  }

  /** Takes from the chunk just what the packet in the backlog lacks. Returns how much that was. */
  #finishPartialPacket(chunk: Buffer, nowMs: number): number {
    const backlog = this.#backlog;
    if (backlog.size === 0 || !this.#isReading) return 0;

    let at = 0;
    let size: number;
    while ((size = this.#admit(backlog.bytes, 0, backlog.size)) === SIZE_UNKNOWN) {
      if (at === chunk.length) return at;
      backlog.add(chunk, at, ++at);
    }
    const end = Math.min(at + size - backlog.size, chunk.length);
    backlog.add(chunk, at, end, size);
    if (backlog.size === size) this.#handleWholePackets(backlog.take(), 0, nowMs);
    return end;
  }

  /** Returns where the first packet that it did not handle starts. */
  #handleWholePackets(bytes: Buffer, start: number, nowMs: number): number {
    const reader = new ByteReader(bytes);
    while (start < bytes.length && this.#isReading) {
      const size = this.#admit(bytes, start, bytes.length);
      if (size === SIZE_UNKNOWN || size > bytes.length - start) break;
      reader.at = bodyStart(bytes, start);
      reader.end = start + size;
      this.packetCount++;
      if (this.#phase === "connected") this.#handlePacket(reader, start, nowMs);
      else this.#handleConnect(reader, start, nowMs);
      start += size;
    }
    return start;
  }

  /** Judges a packet by as much of its fixed header as has come, and returns its size. */
  #admit(bytes: Buffer, start: number, end: number): number {
    let sizeMax = this.limits.packetBytesMax;
    if (this.#phase === "connected") {
      const version = this.#peer.version!;
      // Corrected in place, because a PUBLISH may go on as these very bytes to stricter readers.
      if (version === 3) bytes[start] = withoutUnusedFlags(bytes[start]!);
      checkFirstByte(bytes[start]!, version);
    } else {
      checkFirstByteOfConnection(bytes[start]!);
      sizeMax = Math.min(sizeMax, this.limits.connectBytesMax);
    }
    const size = packetSize(bytes, start, end);
    if (size > sizeMax) throw tooLarge(size, sizeMax);
    return size;
  }

  #handleConnect(reader: ByteReader, start: number, nowMs: number): void {
    const length = reader.remaining;
    const headerSize = reader.at - start;
    const headerFlags = reader.bytes[start]! & 0x0f;
    const connect = readConnect(reader, headerFlags, this.#peer, this.limits.topicLevelsMax, nowMs);
    if (connect.version === 5) checkUnpadded(headerSize, length);
    this.#isBridge = connect.isBridge;
    this.#sessionExpirySeconds = connect.sessionExpirySeconds;
    this.#phase = "awaitingAccept";
    this.handler.onConnect(connect);
  }

  #handlePacket(reader: ByteReader, start: number, nowMs: number): void {
    const version = this.#peer.version!;
    const type = reader.bytes[start]! >> 4;
    if (version === 5) checkUnpadded(reader.at - start, reader.remaining);
    if (type === PacketType.Publish) {
      const message = this.#publishReader.read(reader, start, version === 5, nowMs);
      this.handler.onPublish(message, this.#publishReader.packetId);
    } else if (type <= PacketType.Pubcomp) {
      this.#handleAcknowledgement(reader, type, version);
    } else {
      this.#handleRequest(reader, type, version);
    }
  }

  #handleAcknowledgement(reader: ByteReader, type: number, version: ProtocolVersion): void {
    const packetId = readPacketId(reader);
    const allowed = type <= PacketType.Pubrec ? RECEIPT_REASONS : RELEASE_REASONS;
    const reason = readAcknowledgementReason(reader, version, allowed);
    switch (type) {
      case PacketType.Puback:
        return this.handler.onPuback(packetId, reason);
      case PacketType.Pubrec:
        return this.handler.onPubrec(packetId, reason);
      case PacketType.Pubrel:
        return this.handler.onPubrel(packetId);
      case PacketType.Pubcomp:
        return this.handler.onPubcomp(packetId);
    }
  }

  #handleRequest(reader: ByteReader, type: number, version: ProtocolVersion): void {
    switch (type) {
      case PacketType.Subscribe: {
        const subscriber = { version, isBridge: this.#isBridge };
        const packet = readSubscribe(reader, subscriber, this.limits.topicLevelsMax);
        return this.handler.onSubscribe(packet);
      }
      case PacketType.Unsubscribe:
        return this.handler.onUnsubscribe(readUnsubscribe(reader, version));
      case PacketType.Pingreq:
        if (version > 3) expectEnd(reader);
        return this.handler.onPingreq();
      case PacketType.Disconnect: {
        const packet = readDisconnect(reader, version, this.#sessionExpirySeconds);
        this.close();
        return this.handler.onDisconnect(packet);
      }
    }
  }
}

function tooLarge(size: number, sizeMax: number): ProtocolError {
  const message = `a packet of ${size} bytes is over the limit of ${sizeMax}`;
  return new ProtocolError(ReasonCode.PacketTooLarge, message);
}

import type { Duplex } from "node:stream";
import {
  ByteWriter,
  unpooled,
  type Connack,
  type Message,
  type PacketEncoder,
  type QoS,
  type ReasonCode,
} from "@dunlin/protocol";
import type { Clock } from "@dunlin/runtime";
import type { Transfer, Transfers } from "../delivery/transfers.ts";
import type { Stats, Traffic } from "../observe/stats.ts";
import type { PacketSink } from "../session/session.ts";

/** This much is written at once, without waiting for the end of the event loop's turn. */
const FLUSH_BYTES = 64 * 1024;
/** Answers are never dropped, so a client that sends and never reads must stop being read. */
const UNREAD_ANSWER_BYTES_MAX = 256 * 1024;
/**
 * A turn can read a thousand sockets, and the first have by then left the CPU's cache, in the kernel as
 * well. Writing after this many took a third off the cost of 1,000 devices that publish at QoS 1.
 */
const FLUSH_AFTER_CHUNKS = 64;

/** Writes each outbox that has packets once a turn of the event loop is over, or has read many sockets. */
export class Flusher {
  private dirty: Outbox[] = [];
  private chunkCount = 0;
  private isFlushDue = false;

  constructor(private readonly clock: Clock) {}

  add(outbox: Outbox): void {
    this.dirty.push(outbox);
    if (this.isFlushDue) return;
    this.isFlushDue = true;
    this.clock.nextTurn(this.endTurn);
  }

  /** Call after handling what was read from a socket. */
  onChunk(): void {
    if (this.isFlushDue && ++this.chunkCount >= FLUSH_AFTER_CHUNKS) this.flush();
  }

  private readonly endTurn = (): void => {
    this.isFlushDue = false;
    this.flush();
  };

  private flush(): void {
    const { dirty } = this;
    this.dirty = [];
    this.chunkCount = 0;
    for (const outbox of dirty) outbox.endTurn();
  }
}

/** Packets for one client. They reach its socket in one write for each turn of the event loop. */
export class Outbox implements PacketSink, Transfer {
  /** Whether a PUBLISH may be written: CONNACK has been, and the socket is keeping up. */
  isWritable = false;
  private readonly writer = new ByteWriter();
  private phase: "before-connack" | "open" | "closed" = "before-connack";
  /** These two are set with CONNACK, before which nothing is written. */
  private stats!: Stats;
  private traffic!: Traffic;
  /** Added to those two once a turn: for each delivery, it would slow a fan-out by some percent. */
  private uncountedMessages = 0;
  private uncountedPackets = 0;
  private isDirty = false;
  private isBackedUp = false;
  private unreadAnswerBytes = 0;

  constructor(
    private readonly socket: Duplex,
    private readonly encoder: PacketEncoder,
    private readonly flusher: Flusher,
    private readonly transfers: Transfers,
    private readonly connection: Transfer,
  ) {}

  giveUp(): void {
    this.connection.giveUp();
  }

  get isFlooded(): boolean {
    return this.unreadAnswerBytes > UNREAD_ANSWER_BYTES_MAX;
  }

  connack(stats: Stats, traffic: Traffic, connack: Connack): boolean {
    if (this.phase === "closed") return true;
    this.phase = "open";
    this.stats = stats;
    this.traffic = traffic;
    this.isWritable = true;
    const fits = this.encoder.connack(this.writer, connack);
    this.wrote();
    return fits;
  }

  publish(
    message: Message,
    qos: QoS,
    retain: boolean,
    packetId: number,
    dup: boolean,
    ids: readonly number[],
    nowMs: number,
  ): boolean {
    const fits = this.encoder.publish(this.writer, message, qos, retain, packetId, dup, ids, nowMs);
    if (!fits) return false;
    this.uncountedMessages++;
    if (message.payloadSize >= FLUSH_BYTES) this.flushLarge(message);
    else this.wrote();
    return true;
  }

  fits(message: Message, qos: QoS, ids: readonly number[]): boolean {
    return this.encoder.fits(message, qos, ids);
  }

  puback(packetId: number, reason: ReasonCode, explanation: string | undefined): void {
    this.encoder.puback(this.writer, packetId, reason, explanation);
    this.wrote();
  }

  pubrec(packetId: number, reason: ReasonCode, explanation: string | undefined): void {
    this.encoder.pubrec(this.writer, packetId, reason, explanation);
    this.wrote();
  }

  pubrel(packetId: number, reason: ReasonCode): void {
    this.encoder.pubrel(this.writer, packetId, reason);
    this.wrote();
  }

  pubcomp(packetId: number, reason: ReasonCode): void {
    this.encoder.pubcomp(this.writer, packetId, reason);
    this.wrote();
  }

  suback(packetId: number, reasons: number[], explanation: string | undefined): void {
    this.encoder.suback(this.writer, packetId, reasons, explanation);
    this.wrote();
  }

  unsuback(packetId: number, reasons: number[]): void {
    this.encoder.unsuback(this.writer, packetId, reasons);
    this.wrote();
  }

  pingresp(): void {
    this.encoder.pingresp(this.writer);
    this.wrote();
  }

  disconnect(reason: ReasonCode, explanation: string): void {
    if (this.phase === "open") this.encoder.disconnect(this.writer, reason, explanation);
  }

  onDrain(): void {
    this.transfers.release(this);
    this.isBackedUp = false;
    this.unreadAnswerBytes = 0;
    this.isWritable = this.phase === "open";
    this.flush();
  }

  endTurn(): void {
    this.isDirty = false;
    // Behind a backlog, answers gather here: each write that a socket queues has its own overhead.
    if (this.isBackedUp) this.count();
    else this.flush();
  }

  /** Writes what is pending, and ignores whatever follows. */
  close(): void {
    this.flush();
    this.transfers.release(this);
    this.phase = "closed";
    this.isWritable = false;
  }

  private wrote(): void {
    this.uncountedPackets++;
    if (this.writer.size >= FLUSH_BYTES) return this.flush();
    if (this.isDirty) return;
    this.isDirty = true;
    this.flusher.add(this);
  }

  /** All the recipients of a large message share its bytes, for as long as their sockets take. */
  private flushLarge(message: Message): void {
    const [head, payload] = this.writer.takeSplit();
    this.uncountedPackets++;
    this.count();
    this.write(head);
    this.write(payload);
    this.unreadAnswerBytes = 0;
    if (this.isBackedUp && this.phase === "open") {
      this.transfers.hold(this, message.size, message.bytes);
    }
  }

  private flush(): void {
    this.count();
    this.write(this.writer.take());
  }

  private count(): void {
    if (this.uncountedPackets === 0) return;
    this.stats.packetsSent += this.uncountedPackets;
    this.stats.messagesSent += this.uncountedMessages;
    this.traffic.messagesSent += this.uncountedMessages;
    this.uncountedPackets = this.uncountedMessages = 0;
  }

  private write(bytes: Buffer): void {
    if (bytes.length === 0 || this.phase === "closed" || !this.socket.writable) return;
    if (this.isBackedUp) this.unreadAnswerBytes += bytes.length;
    this.stats.bytesSent += bytes.length;
    this.traffic.bytesSent += bytes.length;
    // Each small write that waited in the socket would keep a whole slab of Node's pool alive.
    if (this.socket.write(this.socket.writableLength > 0 ? unpooled(bytes) : bytes)) return;
    // The socket emits "drain" only after it has been at its high-water mark.
    if (this.socket.writableLength > 0 && this.socket.writableNeedDrain) {
      this.isBackedUp = true;
      this.isWritable = false;
    }
  }
}

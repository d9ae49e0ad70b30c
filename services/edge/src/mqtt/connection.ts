import type { Duplex } from "node:stream";
import {
  PacketEncoder,
  PacketStream,
  ProtocolError,
  ReasonCode,
  reasonName,
  unpooled,
  type Connect,
  type Disconnect,
  type Message,
  type PacketHandler,
  type Subscribe,
  type Unsubscribe,
} from "@dunlin/protocol";
import { StoreRefusal } from "@dunlin/store";
import { FormatError } from "@dunlin/wire";
import type { Transfer } from "../delivery/transfers.ts";
import { ClaimLost } from "../session/claim.ts";
import {
  CLIENT_DISCONNECT,
  CONNECTION_LOST,
  type Disconnection,
} from "../session/disconnection.ts";
import type { Session } from "../session/session.ts";
import { subscribeRequest, unsubscribeRequest } from "../subscribe/subscribe.ts";
import type { Broker } from "../wiring.ts";
import { admit, type Peer } from "./admit.ts";
import { Outbox } from "./outbox.ts";

/** Time for a client to read our last packet. Closing with input unread would reset it away. */
const LINGER_MS = 2000;
const FINISH_MS_MAX = 1000;
const FINISH_POLL_MS = 20;
/** For this long after CONNECT, a client that stops sending is taken to be waiting for its answer. */
const HALF_CLOSE_MS_MAX = 1000;

/** Endings that are nobody's fault. */
const ROUTINE = new Set<ReasonCode>([ReasonCode.ServerShuttingDown, ReasonCode.UseAnotherServer]);

const LOST: Disconnection = {
  reason: CONNECTION_LOST,
  cause: "the socket closed",
  keepsWill: true,
};

/** One socket: reads its packets, hands each to what deals with it, and ends it exactly once. */
export class Connection implements PacketHandler, Transfer {
  readonly address: string | undefined;
  /** Let go of at CONNECT: a certificate is large. */
  private peer: Peer | undefined;
  private uncountedBytes = 0;
  private readonly stream: PacketStream;
  private outbox: Outbox | undefined;
  /** Set once CONNECT is accepted. The stream hands over no other packet before that. */
  private client!: Session;
  private phase: "new" | "admitting" | "open" | "closed" = "new";
  private isPaused = false;
  private isHeldUp = false;
  /** Whether the client has shut its sending half. It may have gone, or still be reading. */
  private hasEnded = false;
  private admittingMs = 0;
  /** An ending that must wait for the admission under way. */
  private eviction: ProtocolError | undefined;

  constructor(
    private readonly broker: Broker,
    private readonly socket: Duplex,
    peer: Peer,
  ) {
    this.peer = peer;
    this.address = peer.address;
    this.stream = new PacketStream(broker.streamLimits, this);
    broker.connections.add(this);
    socket.on("data", (chunk: Buffer) => this.onData(chunk));
    socket.allowHalfOpen = true;
    socket.on("end", () => this.onEnd());
    socket.on("drain", () => this.onDrain());
    socket.on("close", () => this.onSocketClosed());
    socket.on("error", (error) => error instanceof ProtocolError && this.fail(error));
  }

  get isOpen(): boolean {
    return this.phase === "open";
  }

  /** False once the client has hung up, unless it left packets that it expects us to act on. */
  isWanted(isTakeover: boolean): boolean {
    const mayBeThere = !this.hasEnded || (!isTakeover && this.admittingMs < HALF_CLOSE_MS_MAX);
    const isThere = (this.socket.writable && mayBeThere) || this.stream.heldBytes > 0;
    return isThere && this.eviction === undefined;
  }

  /** Why its client would be refused if it connected now, if it would. */
  accessProblem(): string | undefined {
    return this.isOpen ? this.client.accessProblem() : undefined;
  }

  onConnect(connect: Connect): void {
    const { limits, node } = this.broker;
    const encoder = new PacketEncoder(connect, limits.topicAliasMaximum);
    this.outbox = new Outbox(this.socket, encoder, this.broker.transfers, this);
    this.broker.connections.beginAdmission();
    this.phase = "admitting";
    const peer = this.peer!;
    this.peer = undefined;
    const admitted = admit(this.broker, this, this.outbox, connect, peer).then(
      (client) => this.onAdmitted(client),
      (error: unknown) => this.onNotAdmitted(error),
    );
    node.scope.spawn(admitted.finally(() => this.broker.connections.endAdmission()));
  }

  onPublish(message: Message, packetId: number): void {
    this.client.ingress.onPublish(message, packetId);
  }

  onPuback(packetId: number): void {
    this.client.deliveries.onPuback(packetId);
  }

  onPubrec(packetId: number, reason: ReasonCode): void {
    this.client.deliveries.onPubrec(packetId, reason);
  }

  onPubrel(packetId: number): void {
    this.client.ingress.onPubrel(packetId);
  }

  onPubcomp(packetId: number): void {
    this.client.deliveries.onPubcomp(packetId);
  }

  onSubscribe(packet: Subscribe): void {
    this.client.ingress.pipeline.add(subscribeRequest(this.broker, this.client, packet));
  }

  onUnsubscribe(packet: Unsubscribe): void {
    this.client.ingress.pipeline.add(unsubscribeRequest(this.client, packet));
  }

  onPingreq(): void {
    this.client.outbox.pingresp();
  }

  onDisconnect({ reason, sessionExpirySeconds }: Disconnect): void {
    // Only a normal disconnection withdraws the will [MQTT5-3.14.4-3].
    const keepsWill = reason !== ReasonCode.Success;
    const cause = `DISCONNECT with ${reasonName(reason)}`;
    this.close({ reason: CLIENT_DISCONNECT, cause, keepsWill, sessionExpirySeconds });
  }

  onTick(elapsedMs: number, nowMs: number): void {
    if (this.isOpen && nowMs >= (this.client.identity.expiresAtMs ?? Infinity)) {
      return this.fail(new ProtocolError(ReasonCode.NotAuthorized, "the token has expired"));
    }
    if (this.isOpen) this.client.deliveries.onTick(elapsedMs);
    else if (this.phase === "admitting") this.admittingMs += elapsedMs;
    // While we are the reason that it is not being read, a client's silence is not its own.
    const timeOut = this.isHeldUp ? undefined : this.stream.onTick(elapsedMs);
    if (timeOut !== undefined) this.fail(timeOut);
  }

  /** Reads the socket only while we can hold what it sends. */
  regulate(): void {
    if (this.phase === "closed") return;
    this.isHeldUp =
      this.phase === "open"
        ? this.client.ingress.isFull
        : this.stream.heldBytes > this.broker.limits.connectBytesMax;
    const shouldPause = this.isHeldUp || this.outbox?.isFlooded === true;
    if (shouldPause === this.isPaused) return;
    this.isPaused = shouldPause;
    if (shouldPause) this.socket.pause();
    else this.socket.resume();
  }

  /** Ends the connection from our side, saying why to the log and, if it can hear, to the client. */
  fail(cause: unknown): void {
    if (this.phase === "closed") return;
    const error = this.explain(cause);
    if (this.phase === "admitting") return void (this.eviction ??= error);
    const clientId = this.phase === "open" ? this.client.clientId : this.stream.clientId;
    const facts = {
      clientId,
      address: this.address,
      reason: reasonName(error.reason),
      cause: error.message,
    };
    this.broker.node.log[ROUTINE.has(error.reason) ? "debug" : "info"](facts, "connection ended");
    const refusal = this.stream.refusal(error);
    if (refusal !== undefined && this.socket.writable) this.socket.write(refusal);
    this.outbox?.disconnect(error.reason, error.message);
    this.close({ reason: facts.reason, cause: error.message, keepsWill: true });
  }

  /** Ends the connection once what is in flight has finished, or has had its chance. */
  async dismiss(error: ProtocolError): Promise<void> {
    const { scope } = this.broker.node;
    const waitWhile = (isBusy: () => boolean): Promise<void> =>
      scope.waitWhile(() => this.isOpen && isBusy(), FINISH_MS_MAX, FINISH_POLL_MS);
    await waitWhile(() => !this.client.isQuiet);
    // A busy publisher is never quiet. Read no more, so that all we have read is acknowledged.
    if (this.isOpen) this.stream.close();
    await waitWhile(() => !this.client.ingress.pipeline.isEmpty);
    this.fail(error);
  }

  /** Not at once: this may be asked in the middle of a delivery to this very client. */
  giveUp(): void {
    queueMicrotask(() => {
      const cause = "the edge is out of queue memory, and this client has stalled";
      this.fail(new ProtocolError(ReasonCode.QuotaExceeded, cause));
      if (this.socket.writableLength > 0) this.socket.destroy();
    });
  }

  /** This edge is out of the cluster, and a survivor takes over the session. */
  abort(): void {
    if (this.phase === "admitting" && this.socket.writable) {
      const error = new ProtocolError(ReasonCode.ServerUnavailable, "this edge is rejoining");
      const refusal = this.stream.refusal(error);
      if (refusal !== undefined) this.socket.write(refusal);
    }
    this.outbox?.disconnect(ReasonCode.SessionTakenOver, "the cluster took this edge for dead");
    if (this.isOpen) this.client.deliveries.close();
    this.hangUp();
  }

  private onData(chunk: Buffer): void {
    const nowMs = Date.now();
    this.uncountedBytes += chunk.length;
    // Each small chunk that waited in the pipeline would keep a whole slab of Node's pool alive.
    const isBehind = this.phase === "open" && !this.client.ingress.pipeline.isEmpty;
    try {
      this.stream.receive(isBehind ? unpooled(chunk) : chunk, nowMs);
    } catch (error) {
      this.fail(error);
    }
    this.afterPackets(nowMs);
  }

  private afterPackets(nowMs?: number): void {
    this.broker.transfers.hold(this, this.stream.unhandledBytes);
    if (this.client !== undefined) {
      const { stats } = this.client;
      stats.bytesReceived += this.uncountedBytes;
      stats.packetsReceived += this.stream.packetCount;
      this.uncountedBytes = this.stream.packetCount = 0;
    }
    if (this.phase === "open") {
      this.client.deliveries.pump();
      this.client.ingress.pipeline.resume(nowMs);
    }
    this.regulate();
  }

  private onDrain(): void {
    this.outbox?.onDrain();
    if (this.phase === "open") this.client.deliveries.pump();
    this.regulate();
  }

  private onAdmitted(client: Session | undefined): void {
    if (client === undefined) return this.onNotAdmitted(undefined);
    if (this.phase === "closed") return;
    this.client = client;
    this.phase = "open";
    try {
      client.begin();
      this.stream.accept(client.keepAliveSeconds, Date.now());
    } catch (error) {
      this.fail(error);
    }
    this.afterPackets();
    if (this.eviction !== undefined) this.fail(this.eviction);
    else if (this.socket.destroyed || this.hasEnded) this.onSocketClosed();
  }

  private onNotAdmitted(error: unknown): void {
    if (this.phase === "closed") return;
    this.phase = "new";
    const cause = error ?? this.eviction;
    if (cause === undefined) this.onSocketClosed();
    else this.fail(cause);
  }

  private onEnd(): void {
    this.hasEnded = true;
    this.onSocketClosed();
  }

  private onSocketClosed(): void {
    if (this.phase !== "admitting") this.close(LOST);
  }

  private close(disconnection: Disconnection): void {
    const { phase, broker } = this;
    if (phase === "closed") return;
    // A client that has only stopped sending gets the answers to what it sent.
    const mayBeReading = disconnection === LOST && phase === "open" && this.socket.writable;
    if (mayBeReading) this.stopReading();
    else this.hangUp();
    // A probe that connects and closes is no event.
    if (phase === "open" || disconnection !== LOST) {
      const session = phase === "open" ? this.client.session : undefined;
      broker.history.addDisconnect(session, disconnection.reason, disconnection.cause);
    }
    if (phase !== "open") return broker.connections.delete(this);
    broker.node.scope.spawn(
      this.client
        .leave(disconnection, mayBeReading ? () => this.hangUp() : undefined)
        .finally(() => broker.connections.delete(this)),
    );
  }

  private stopReading(): void {
    this.phase = "closed";
    this.stream.close();
    this.broker.transfers.release(this);
  }

  private hangUp(): void {
    const { socket } = this;
    this.stopReading();
    this.outbox?.close();
    if (socket.destroyed) return;
    const linger = setTimeout(() => socket.destroy(), LINGER_MS).unref();
    socket.once("close", () => clearTimeout(linger));
    socket.end();
    socket.resume();
  }

  private explain(cause: unknown): ProtocolError {
    if (cause instanceof ProtocolError) return cause;
    const isUnavailable =
      cause instanceof FormatError || cause instanceof StoreRefusal || cause instanceof ClaimLost;
    if (isUnavailable) return new ProtocolError(ReasonCode.ServerUnavailable, cause.message);
    this.broker.node.scope.report(cause);
    return new ProtocolError(ReasonCode.ServerUnavailable, "the broker failed");
  }
}

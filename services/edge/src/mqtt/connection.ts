import type { Duplex } from "node:stream";
import { userOf, type Identity } from "@dunlin/access";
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
import type { Scope } from "@dunlin/runtime";
import { StoreRefusal } from "@dunlin/store";
import { FormatError } from "@dunlin/wire";
import type { Transfer, Transfers } from "../delivery/transfers.ts";
import type { Drops } from "../observe/drops.ts";
import type { History } from "../observe/history.ts";
import type { RefusedConnects } from "../observe/refused-connects.ts";
import type { EdgeLimits } from "../options.ts";
import { ClaimLost } from "../session/claim.ts";
import {
  CLIENT_DISCONNECT,
  CONNECTION_LOST,
  type Disconnection,
} from "../session/disconnection.ts";
import type { Session } from "../session/session.ts";
import { admit, type AdmitDeps, type ConnectingClient, type Peer } from "./admit.ts";
import { Outbox, type Flusher } from "./outbox.ts";

/** Time for a client to read our last packet. Closing with unread input sends a TCP reset. */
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

export interface ConnectionDeps {
  readonly scope: Scope;
  readonly limits: EdgeLimits;
  readonly admit: AdmitDeps;
  readonly flusher: Flusher;
  readonly transfers: Transfers;
  readonly history: History;
  readonly drops: Pick<Drops, "saveFor">;
  readonly refusedConnects: Pick<RefusedConnects, "add">;
}

export interface ConnectionRegistry {
  /** Throws if the edge is too busy for one more CONNECT. */
  beginAdmission(): void;
  endAdmission(): void;
  /** Call once the connection has let go of its session. */
  delete(connection: Connection): void;
}

/** One socket: reads its packets, hands each to what deals with it, and ends it exactly once. */
export class Connection implements PacketHandler, ConnectingClient, Transfer {
  readonly address: string | undefined;
  claimant: Identity | undefined;
  /** Dropped at CONNECT, since a certificate is large. */
  private peer: Peer | undefined;
  private uncountedBytes = 0;
  private readonly stream: PacketStream;
  private outbox: Outbox | undefined;
  /** Set once CONNECT is accepted. The stream hands over no other packet before that. */
  private session!: Session;
  private phase: "new" | "admitting" | "open" | "closed" = "new";
  private isPaused = false;
  private isThrottled = false;
  /** Whether the client has shut its sending half. It may have gone, or still be reading. */
  private hasEnded = false;
  private admittingMs = 0;
  /** A failure that came during admission, and is acted on when that ends. */
  private eviction: ProtocolError | undefined;

  constructor(
    private readonly deps: ConnectionDeps,
    private readonly registry: ConnectionRegistry,
    private readonly socket: Duplex,
    peer: Peer,
  ) {
    this.peer = peer;
    this.address = peer.address;
    this.stream = new PacketStream(deps.limits, this);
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

  /** Why its client would be refused if it connected now. While there is a reason, it is not served. */
  recheckAccess(): string | undefined {
    if (!this.isOpen) return undefined;
    const problem = this.session.accessProblem();
    this.session.deliveries.suspend(problem !== undefined);
    this.applyBackPressure();
    return problem;
  }

  onConnect(connect: Connect): void {
    const { limits, scope, flusher, transfers } = this.deps;
    const encoder = new PacketEncoder(connect, limits.topicAliasMaximum);
    this.outbox = new Outbox(this.socket, encoder, flusher, transfers, this);
    this.registry.beginAdmission();
    this.phase = "admitting";
    const peer = this.peer!;
    this.peer = undefined;
    const admitted = admit(this.deps.admit, this, this.outbox, connect, peer).then(
      (session) => this.onAdmitted(session),
      (error: unknown) => this.onNotAdmitted(error),
    );
    scope.spawn(admitted.finally(() => this.registry.endAdmission()));
  }

  onPublish(message: Message, packetId: number): void {
    this.session.ingress.onPublish(message, packetId);
  }

  onPuback(packetId: number): void {
    this.session.deliveries.onPuback(packetId);
  }

  onPubrec(packetId: number, reason: ReasonCode): void {
    this.session.deliveries.onPubrec(packetId, reason);
  }

  onPubrel(packetId: number): void {
    this.session.ingress.onPubrel(packetId);
  }

  onPubcomp(packetId: number): void {
    this.session.deliveries.onPubcomp(packetId);
  }

  onSubscribe(packet: Subscribe): void {
    this.session.subscribe(packet);
  }

  onUnsubscribe(packet: Unsubscribe): void {
    this.session.unsubscribe(packet);
  }

  onPingreq(): void {
    this.outbox!.pingresp();
  }

  onDisconnect({ reason, sessionExpirySeconds }: Disconnect): void {
    // Only a normal disconnection withdraws the will [MQTT5-3.14.4-3].
    const keepsWill = reason !== ReasonCode.Success;
    const cause = `DISCONNECT with ${reasonName(reason)}`;
    this.close({ reason: CLIENT_DISCONNECT, cause, keepsWill, sessionExpirySeconds });
  }

  onTick(elapsedMs: number, nowMs: number): void {
    if (this.isOpen && nowMs >= (this.session.rights.identity.expiresAtMs ?? Infinity)) {
      return this.fail(new ProtocolError(ReasonCode.NotAuthorized, "the token has expired"));
    }
    if (this.isOpen) this.session.deliveries.onTick(elapsedMs);
    else if (this.phase === "admitting") this.admittingMs += elapsedMs;
    // Keep Alive does not run while we have paused the socket.
    const timeOut = this.isThrottled ? undefined : this.stream.onTick(elapsedMs);
    if (timeOut !== undefined) this.fail(timeOut);
  }

  /** Reads the socket only while we can hold what it sends. */
  applyBackPressure(): void {
    if (this.phase === "closed") return;
    this.isThrottled =
      this.phase === "open"
        ? this.session.ingress.isFull || this.session.deliveries.isSuspended
        : this.stream.heldBytes > this.deps.limits.connectBytesMax;
    const shouldPause = this.isThrottled || this.outbox?.isFlooded === true;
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
    const clientId = this.phase === "open" ? this.session.clientId : this.stream.clientId;
    const reason = reasonName(error.reason);
    const facts = { clientId, address: this.address, reason, cause: error.message };
    this.deps.scope.log[ROUTINE.has(error.reason) ? "debug" : "info"](facts, "connection ended");
    const refusal = this.stream.refusal(error);
    if (this.phase === "new" && (refusal !== undefined || clientId !== undefined))
      this.noteRefusal(reason, error.message);
    if (refusal !== undefined && this.socket.writable) this.socket.write(refusal);
    this.outbox?.disconnect(error.reason, error.message);
    this.close({ reason, cause: error.message, keepsWill: true });
  }

  /** Ends the connection once what is in flight has finished, or has had its chance. */
  async dismiss(error: ProtocolError): Promise<void> {
    const { scope } = this.deps;
    const waitWhile = (isBusy: () => boolean): Promise<void> =>
      scope.waitWhile(() => this.isOpen && isBusy(), FINISH_MS_MAX, FINISH_POLL_MS);
    await waitWhile(() => !this.session.isQuiet);
    // A busy publisher is never quiet. Read no more, so that all we have read is acknowledged.
    if (this.isOpen) this.stream.close();
    await waitWhile(() => !this.session.ingress.pipeline.isEmpty);
    this.fail(error);
  }

  /** Deferred, since this may be called in the middle of a delivery to this very client. */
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
    if (this.isOpen) this.session.deliveries.close();
    this.hangUp();
  }

  private onData(chunk: Buffer): void {
    const nowMs = this.deps.scope.clock.nowMs();
    this.uncountedBytes += chunk.length;
    // Each small chunk that waited in the pipeline would keep a whole slab of Node's pool alive.
    const isBehind = this.phase === "open" && !this.session.ingress.pipeline.isEmpty;
    try {
      this.stream.receive(isBehind ? unpooled(chunk) : chunk, nowMs);
    } catch (error) {
      this.fail(error);
    }
    this.afterPackets(nowMs);
    this.deps.flusher.onChunk();
  }

  private afterPackets(nowMs?: number): void {
    this.deps.transfers.hold(this, this.stream.unhandledBytes);
    if (this.session !== undefined) {
      const { stats } = this.session.tenantState;
      stats.bytesReceived += this.uncountedBytes;
      this.session.traffic.bytesReceived += this.uncountedBytes;
      stats.packetsReceived += this.stream.packetCount;
      this.uncountedBytes = this.stream.packetCount = 0;
    }
    if (this.phase === "open") {
      this.session.deliveries.pump();
      this.session.ingress.pipeline.resume(nowMs);
    }
    this.applyBackPressure();
  }

  private onDrain(): void {
    this.outbox?.onDrain();
    if (this.phase === "open") this.session.deliveries.pump();
    this.applyBackPressure();
  }

  private onAdmitted(session: Session | undefined): void {
    if (session === undefined) return this.onNotAdmitted(undefined);
    if (this.phase === "closed") return;
    this.session = session;
    this.phase = "open";
    try {
      session.begin();
      this.stream.accept(session.keepAliveSeconds, this.deps.scope.clock.nowMs());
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
    const { phase, deps } = this;
    if (phase === "closed") return;
    // A client that has only stopped sending gets the answers to what it sent.
    const isOwed =
      phase === "open" &&
      (disconnection === LOST ||
        (disconnection.reason === CLIENT_DISCONNECT && this.session.ingress.owesAnswers));
    const mayBeReading = isOwed && this.socket.writable;
    if (mayBeReading) this.stopReading();
    else this.hangUp();
    // A probe that connects and closes is no event.
    if (phase === "open" || disconnection !== LOST)
      deps.history.countDisconnect(disconnection.reason);
    if (phase !== "open") return this.registry.delete(this);
    this.endSession(disconnection, mayBeReading ? () => this.hangUp() : undefined);
  }

  private endSession(disconnection: Disconnection, onAnswered: (() => void) | undefined): void {
    const { scope, history, drops } = this.deps;
    const { session } = this;
    const { sessionKey, traffic } = session;
    history.countConnection(sessionKey, session);
    history.takeTraffic(sessionKey, session, traffic);
    history.addDeparture(sessionKey, session, session.departure(disconnection));
    const detached = session.detach(disconnection, onAnswered).finally(() => {
      // Its last packets may have been counted, or answered, since.
      history.takeTraffic(sessionKey, session, traffic);
      this.registry.delete(this);
    });
    drops.saveFor(session);
    scope.spawn(detached);
  }

  private noteRefusal(reason: string, cause: string): void {
    const { claimant, address } = this;
    const [tenant, username] = [claimant?.tenant, claimant && userOf(claimant)];
    const clientId = this.stream.clientId ?? "";
    this.deps.refusedConnects.add({ tenant, clientId, username, address, reason, cause });
  }

  private stopReading(): void {
    this.phase = "closed";
    this.stream.close();
    this.deps.transfers.release(this);
  }

  private hangUp(): void {
    const { socket } = this;
    this.stopReading();
    this.outbox?.close();
    if (socket.destroyed) return;
    const linger = this.deps.scope.clock.after(LINGER_MS, () => socket.destroy());
    socket.once("close", () => linger.cancel());
    socket.end();
    socket.resume();
  }

  private explain(cause: unknown): ProtocolError {
    if (cause instanceof ProtocolError) return cause;
    const isUnavailable =
      cause instanceof FormatError || cause instanceof StoreRefusal || cause instanceof ClaimLost;
    if (isUnavailable) return new ProtocolError(ReasonCode.ServerUnavailable, cause.message);
    this.deps.scope.report(cause);
    return new ProtocolError(ReasonCode.ServerUnavailable, "the broker failed");
  }
}

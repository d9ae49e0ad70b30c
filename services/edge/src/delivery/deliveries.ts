import type { Action } from "@dunlin/access";
import { isFailure, ProtocolError, ReasonCode, type Message, type QoS } from "@dunlin/protocol";
import type { Clock } from "@dunlin/runtime";
import { INBOX_PACKET_IDS } from "@dunlin/store";
import type { DeliveryObserver } from "../observe/delivery-observer.ts";
import type { Denials } from "../observe/denials.ts";
import type { DropReason } from "../observe/drop-reason.ts";
import type { Drops } from "../observe/drops.ts";
import type { Sender } from "../observe/tracer.ts";
import type { Subscriber } from "../routing/subscriber.ts";
import type { Rights } from "../tenants/rights.ts";
import { Backlog, type BacklogOwner } from "./backlog.ts";
import type { Budget } from "./budget.ts";
import { InFlight, type Flight } from "./in-flight.ts";
import type { Source } from "./source.ts";
import type { Window } from "./window.ts";

const PACKET_ID_MAX = 65_535;
/** A SUBACK can wait a whole lease for a dead edge, and other subscriptions should not. */
const SUBACK_HOLD_MS_MAX = 2000;

export interface DeliveryDeps {
  readonly clock: Clock;
  /** For one client. */
  readonly queuedBytesMax: number;
  readonly budget: Budget;
  readonly drops: Pick<Drops, "count">;
  readonly denials: Pick<Denials, "log">;
}

/** Where packets for the client go. */
export interface PublishSink {
  readonly isWritable: boolean;
  /** False if the packet is larger than the client takes. */
  publish(
    message: Message,
    qos: QoS,
    retain: boolean,
    packetId: number,
    dup: boolean,
    subscriptionIds: readonly number[],
    nowMs: number,
  ): boolean;
  /** Whether `publish` would succeed. */
  fits(message: Message, qos: QoS, subscriptionIds: readonly number[]): boolean;
  pubrel(packetId: number, reason: ReasonCode): void;
}

/** The session that is delivered to. */
export interface DeliveryOwner extends Sender {
  /** Only a persistent session has one. */
  readonly inbox: number | undefined;
  readonly rights: Rights;
  filterFor(topic: string): string | undefined;
  /** A filter that matches the topic, if the rules now forbid every one that does. */
  forbiddenFilterFor(topic: string): string | undefined;
  /** Ends the connection. */
  fail(cause: unknown): void;
}

/** PUBLISH to one client, within its Receive Maximum, and the acknowledgements that come back. */
export class Deliveries implements Subscriber, BacklogOwner {
  readonly sessionKey: string;
  readonly clientId: string;
  readonly isPersistent: boolean;
  /** Told of each live message that is also its topic's retained one. */
  onRetained: ((message: Message) => void) | undefined;
  private readonly inflight = new InFlight();
  private reservedIds: Set<number> | undefined;
  private lastPacketId = PACKET_ID_MAX;
  backlog: Backlog | undefined;
  private sources: Source[] = [];
  private nextSource = 0;
  isClosed = false;
  /** Set from when the client's credentials go bad until its rate-limited disconnection. */
  isSuspended = false;
  private dueSubackCount = 0;
  /** While above 0, messages are held back until the pending SUBACKs have been sent. */
  private holdMsLeft = 0;

  constructor(
    private readonly deps: DeliveryDeps,
    readonly owner: DeliveryOwner,
    readonly sink: PublishSink,
    readonly window: Window,
  ) {
    this.sessionKey = owner.sessionKey;
    this.clientId = owner.clientId;
    this.isPersistent = owner.inbox !== undefined;
  }

  get inflightCount(): number {
    return this.inflight.size;
  }

  get backlogBytes(): number {
    return this.backlog?.bytes ?? 0;
  }

  filterFor(topic: string): string | undefined {
    return this.owner.filterFor(topic);
  }

  mayReceive(topic: string): boolean {
    return (
      this.owner.rights.mayReceive(topic) && this.owner.forbiddenFilterFor(topic) === undefined
    );
  }

  /** For a topic that it may not receive, what it is that the rules forbid. */
  denialOf(topic: string): [Action, resource: string] {
    const { owner } = this;
    const filter = owner.rights.mayReceive(topic) ? owner.forbiddenFilterFor(topic) : undefined;
    return filter === undefined ? ["receive", topic] : ["subscribe", filter];
  }

  withhold(topic: string, observer?: DeliveryObserver): void {
    this.deps.denials.log(this.owner.rights, ...this.denialOf(topic));
    this.drop("not_authorized", observer);
  }

  fail(cause: unknown): void {
    this.owner.fail(cause);
  }

  hasRoom(qos: QoS): boolean {
    if (!this.sink.isWritable || this.holdMsLeft > 0 || this.isSuspended) return false;
    return qos === 0 || this.inflight.size < this.window.size;
  }

  wouldQueue(qos: QoS): boolean {
    return this.backlogBytes > 0 || !this.hasRoom(qos);
  }

  suspend(isSuspended: boolean): void {
    if (isSuspended === this.isSuspended) return;
    this.isSuspended = isSuspended;
    this.pump();
  }

  /** Small client libraries take the next packet after their SUBSCRIBE for its SUBACK. */
  holdForSuback(): void {
    if (this.dueSubackCount++ === 0) this.holdMsLeft = SUBACK_HOLD_MS_MAX;
  }

  onSuback(): void {
    if (--this.dueSubackCount === 0) this.endHold();
  }

  onTick(elapsedMs: number): void {
    this.window.onTick();
    this.inflight.shrink();
    for (const source of this.sources) source.dropExpired?.(this.deps.clock.nowMs());
    if (this.holdMsLeft > 0 && (this.holdMsLeft -= elapsedMs) <= 0) this.endHold();
  }

  /** Sends a live message now, or after those that are already waiting. */
  offer(
    message: Message,
    qos: QoS,
    retain: boolean,
    subscriptionIds: readonly number[],
    observer: DeliveryObserver | undefined,
    nowMs: number,
  ): void {
    if (this.isClosed) {
      return qos > 0
        ? this.drop("disconnected", observer)
        : void observer?.onUnsent("disconnected");
    }
    // Waiting for a SUBACK must never cost a message.
    if (this.holdMsLeft > 0 && this.backlogBytes + message.size > this.deps.queuedBytesMax / 4) {
      this.endHold();
    }
    if (!this.wouldQueue(qos)) {
      this.sendLive(message, qos, retain, subscriptionIds, observer, nowMs);
    } else {
      const { budget, queuedBytesMax } = this.deps;
      this.backlog ??= this.addSource(new Backlog(budget, queuedBytesMax, this));
      if (!this.backlog.add(message, qos, retain, subscriptionIds, observer)) return;
    }
    if (message.retain && !observer?.isForGroup) this.onRetained?.(message);
  }

  sendLive(
    message: Message,
    qos: QoS,
    retain: boolean,
    subscriptionIds: readonly number[],
    observer: DeliveryObserver | undefined,
    nowMs: number,
  ): void {
    const packetId = qos === 0 ? 0 : this.freePacketId();
    if (message.isExpired(nowMs)) this.drop("expired", observer);
    else if (!this.sink.publish(message, qos, retain, packetId, false, subscriptionIds, nowMs)) {
      this.drop("too_large", observer);
    } else if (qos > 0) this.expect(packetId, qos, observer);
    else observer?.onFinished();
  }

  drop(reason: DropReason, observer: DeliveryObserver | undefined): void {
    if (observer?.onUnsent(reason) !== "requeued") this.deps.drops.count(reason, this.owner);
  }

  /** Call after writing a QoS 1 or 2 PUBLISH. */
  expect(packetId: number, qos: QoS, observer: DeliveryObserver | undefined): void {
    this.inflight.set(packetId, qos === 1 ? "puback" : "pubrec", observer);
    observer?.onSent?.();
  }

  /** Goes on to PUBREL with a QoS 2 message that the client has, or may have. */
  release(packetId: number, observer: DeliveryObserver | undefined): void {
    const flight = this.inflight.set(packetId, "save", observer);
    observer?.onSent?.();
    const sendPubrel = (): void => {
      flight.awaits = "pubcomp";
      this.sink.pubrel(packetId, ReasonCode.Success);
    };
    const saved = observer?.onReceived?.();
    if (saved === undefined) sendPubrel();
    else saved.then(sendPubrel, (error: unknown) => this.fail(error));
  }

  /** Keeps an id, a new one unless given, from being given out until it is returned. */
  reservePacketId(packetId = this.freePacketId()): number {
    (this.reservedIds ??= new Set()).add(packetId);
    return packetId;
  }

  returnPacketId(packetId: number): void {
    this.reservedIds?.delete(packetId);
  }

  onPuback(packetId: number): void {
    this.finish(this.awaiting(packetId, "puback"));
  }

  onPubrec(packetId: number, reason: ReasonCode): void {
    const awaits = this.inflight.get(packetId)?.awaits;
    if (awaits === "save") return;
    if (awaits === "pubcomp") return this.sink.pubrel(packetId, ReasonCode.Success);
    const flight = this.awaiting(packetId, "pubrec");
    if (flight !== undefined) {
      if (isFailure(reason)) this.finish(flight);
      else this.release(packetId, flight.observer);
    } else if (!isFailure(reason) && !this.isPersistent) {
      // A resumed session may have that message still to resend, and a PUBREL now would double it.
      this.sink.pubrel(packetId, ReasonCode.PacketIdentifierNotFound);
    }
  }

  onPubcomp(packetId: number): void {
    this.finish(this.awaiting(packetId, "pubcomp"));
  }

  addSource<T extends Source>(source: T): T {
    this.sources.push(source);
    return source;
  }

  /** The sources take turns, so that a long replay or backlog starves none of the others. */
  pump(): void {
    if (this.sources.length === 0) return;
    const nowMs = this.deps.clock.nowMs();
    for (let idle = 0, at = this.nextSource; idle < this.sources.length;) {
      const didSend = this.sources[at]!.sendNext(nowMs);
      at = (at + 1) % this.sources.length;
      idle = didSend ? 0 : idle + 1;
      if (didSend) this.nextSource = at;
    }
  }

  close(): void {
    this.isClosed = true;
    for (const source of this.sources) source.onClosed?.();
    this.sources = [];
    for (const { awaits, observer } of this.inflight.all()) {
      const isRequeued = observer?.onInterrupted(awaits === "puback" ? 1 : 2) === "requeued";
      const hasArrived = awaits === "save" || awaits === "pubcomp";
      if (!isRequeued && !hasArrived) this.deps.drops.count("disconnected", this.owner);
    }
    this.inflight.clear();
    this.backlog?.close();
  }

  /** An unknown id is ignored: it may be from before a reconnect. A wrong packet type throws. */
  private awaiting(packetId: number, packet: Flight["awaits"]): Flight | undefined {
    const flight = this.inflight.get(packetId);
    if (flight === undefined || flight.awaits === packet) return flight;
    const problem = `${packet.toUpperCase()} is the wrong answer to packet ${packetId}`;
    throw new ProtocolError(ReasonCode.ProtocolError, problem);
  }

  private finish(flight: Flight | undefined): void {
    if (flight === undefined) return;
    flight.observer?.onFinished();
    this.inflight.delete(flight);
    this.window.onAcknowledged();
  }

  private endHold(): void {
    this.holdMsLeft = 0;
    this.pump();
  }

  private freePacketId(): number {
    let id = this.lastPacketId;
    do id = id < PACKET_ID_MAX ? id + 1 : this.isPersistent ? INBOX_PACKET_IDS + 1 : 1;
    while (this.inflight.get(id) !== undefined || this.reservedIds?.has(id));
    return (this.lastPacketId = id);
  }
}

import { isFailure, ProtocolError, ReasonCode, type Message, type QoS } from "@dunlin/protocol";
import type { Outbox } from "../mqtt/outbox.ts";
import type { DeliveryObserver } from "../observe/delivery-observer.ts";
import type { DropReason } from "../observe/drops.ts";
import type { Subscriber } from "../routing/local-subscribers.ts";
import type { Session } from "../session/session.ts";
import type { Broker } from "../wiring.ts";
import { Backlog } from "./backlog.ts";
import { INBOX_PACKET_IDS } from "./inbox-packet-ids.ts";
import type { Window } from "./window.ts";

const PACKET_ID_MAX = 65_535;
/** A SUBACK can wait a whole lease for a dead edge, and other subscriptions should not. */
const SUBACK_HOLD_MS_MAX = 2000;

/** Something that has messages for a client, and gives them one at a time. */
export interface Source {
  /** Returns whether it did anything. */
  sendNext(nowMs: number): boolean;
  onClosed?(): void;
}

interface InFlight {
  awaits: "puback" | "pubrec" | "save" | "pubcomp";
  readonly observer: DeliveryObserver | undefined;
}

/** Never written to. It spares a Map for each client that is sent nothing to acknowledge. */
const NO_FLIGHTS = new Map<number, InFlight>();

/** PUBLISH to one client, within its Receive Maximum, and the acknowledgements that come back. */
export class Deliveries implements Subscriber {
  readonly session: string;
  readonly clientId: string;
  readonly isPersistent: boolean;
  /** Told of each live message that is also its topic's retained one. */
  onRetained: ((message: Message) => void) | undefined;
  private readonly outbox: Outbox;
  private flights = NO_FLIGHTS;
  private reservedIds: Set<number> | undefined;
  private lastPacketId = PACKET_ID_MAX;
  backlog: Backlog | undefined;
  private sources: Source[] = [];
  private turn = 0;
  private isClosed = false;
  private dueSubackCount = 0;
  /** While above 0, messages wait for those SUBACKs. */
  private holdMsLeft = 0;

  constructor(
    private readonly broker: Broker,
    private readonly client: Session,
    readonly window: Window,
  ) {
    this.session = client.session;
    this.clientId = client.clientId;
    this.isPersistent = client.inbox !== undefined;
    this.outbox = client.outbox;
  }

  get inflightCount(): number {
    return this.flights.size;
  }

  get backlogBytes(): number {
    return this.backlog?.bytes ?? 0;
  }

  mayReceive(topic: string): boolean {
    const { rights, subscriptions } = this.client;
    return rights.mayReceive(topic) && subscriptions.forbiddenFor(topic) === undefined;
  }

  withhold(topic: string, observer?: DeliveryObserver): void {
    const { rights, subscriptions } = this.client;
    const forbidden = rights.mayReceive(topic) ? subscriptions.forbiddenFor(topic) : undefined;
    this.broker.denials.log(rights, forbidden ? "subscribe" : "receive", forbidden?.text ?? topic);
    this.drop("not_authorized", observer);
  }

  hasRoom(qos: QoS): boolean {
    if (!this.outbox.isWritable || this.holdMsLeft > 0) return false;
    return qos === 0 || this.flights.size < this.window.size;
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
    if (
      this.holdMsLeft > 0 &&
      this.backlogBytes + message.size > this.broker.limits.outboxBytesMax / 4
    ) {
      this.endHold();
    }
    if (this.backlogBytes === 0 && this.hasRoom(qos)) {
      this.sendLive(message, qos, retain, subscriptionIds, observer, nowMs);
    } else {
      this.backlog ??= this.addSource(new Backlog(this.broker, this.client));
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
    else if (!this.outbox.publish(message, qos, retain, packetId, false, subscriptionIds, nowMs)) {
      this.drop("too_large", observer);
    } else if (qos > 0) this.expect(packetId, qos, observer);
    else observer?.onFinished();
  }

  drop(reason: DropReason, observer: DeliveryObserver | undefined): void {
    if (observer?.onUnsent(reason) !== "kept") this.broker.drops.count(reason, this.client);
  }

  /** Call after writing a QoS 1 or 2 PUBLISH. */
  expect(packetId: number, qos: QoS, observer: DeliveryObserver | undefined): void {
    this.launch(packetId, { awaits: qos === 1 ? "puback" : "pubrec", observer });
  }

  /** Goes on to PUBREL with a QoS 2 message that the client has, or may have. */
  release(packetId: number, observer: DeliveryObserver | undefined): void {
    const flight: InFlight = { awaits: "save", observer };
    this.launch(packetId, flight);
    const sendPubrel = (): void => {
      flight.awaits = "pubcomp";
      this.outbox.pubrel(packetId, ReasonCode.Success);
    };
    const saved = observer?.onReceived?.();
    if (saved === undefined) sendPubrel();
    else void this.client.after(saved, sendPubrel);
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
    if (this.awaiting(packetId, "puback") !== undefined) this.finish(packetId);
  }

  onPubrec(packetId: number, reason: ReasonCode): void {
    const awaits = this.flights.get(packetId)?.awaits;
    if (awaits === "save") return;
    if (awaits === "pubcomp") return this.outbox.pubrel(packetId, ReasonCode.Success);
    const flight = this.awaiting(packetId, "pubrec");
    if (flight !== undefined) {
      if (isFailure(reason)) this.finish(packetId);
      else this.release(packetId, flight.observer);
    } else if (!isFailure(reason) && !this.isPersistent) {
      // A resumed session may have that message still to resend, and a PUBREL now would double it.
      this.outbox.pubrel(packetId, ReasonCode.PacketIdentifierNotFound);
    }
  }

  onPubcomp(packetId: number): void {
    if (this.awaiting(packetId, "pubcomp") !== undefined) this.finish(packetId);
  }

  addSource<T extends Source>(source: T): T {
    this.sources.push(source);
    return source;
  }

  /** The sources take turns, so that a long replay or backlog starves none of the others. */
  pump(): void {
    if (this.sources.length === 0) return;
    const nowMs = Date.now();
    for (let idle = 0, at = this.turn; idle < this.sources.length;) {
      const didSend = this.sources[at]!.sendNext(nowMs);
      at = (at + 1) % this.sources.length;
      idle = didSend ? 0 : idle + 1;
      if (didSend) this.turn = at;
    }
  }

  close(): void {
    this.isClosed = true;
    for (const source of this.sources) source.onClosed?.();
    this.sources = [];
    for (const { awaits, observer } of this.flights.values()) {
      const fate = observer?.onInterrupted(awaits === "puback" ? 1 : 2) ?? "lost";
      const hasArrived = awaits === "save" || awaits === "pubcomp";
      if (fate === "lost" && !hasArrived) this.broker.drops.count("disconnected", this.client);
    }
    this.flights = NO_FLIGHTS;
    this.backlog?.close();
  }

  /** An id that we do not know is let pass: it may be from before a reconnect. */
  private awaiting(packetId: number, packet: InFlight["awaits"]): InFlight | undefined {
    const flight = this.flights.get(packetId);
    if (flight === undefined || flight.awaits === packet) return flight;
    const problem = `${packet.toUpperCase()} is the wrong answer to packet ${packetId}`;
    throw new ProtocolError(ReasonCode.ProtocolError, problem);
  }

  private launch(packetId: number, flight: InFlight): void {
    if (this.flights === NO_FLIGHTS) this.flights = new Map();
    this.flights.set(packetId, flight);
  }

  private finish(packetId: number): void {
    this.flights.get(packetId)!.observer?.onFinished();
    this.flights.delete(packetId);
    this.window.onAcknowledged();
  }

  private endHold(): void {
    this.holdMsLeft = 0;
    this.pump();
  }

  private freePacketId(): number {
    let id = this.lastPacketId;
    do id = id < PACKET_ID_MAX ? id + 1 : this.isPersistent ? INBOX_PACKET_IDS + 1 : 1;
    while (this.flights.has(id) || this.reservedIds?.has(id));
    return (this.lastPacketId = id);
  }
}

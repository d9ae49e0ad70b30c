import type { Duplex } from "node:stream";
import mqttPacket, { type IConnackPacket, type IPublishPacket, type Packet } from "mqtt-packet";
import type { Clock as Timers } from "@dunlin/runtime";
import type { Clock, Connection, History, Message, QoS } from "./history.ts";
import type { Random } from "./random.ts";

/** How long a client waits for CONNACK, PINGRESP or a close before it tries another edge. */
const PATIENCE_MS = 4000;
const PING_INTERVAL_MS = 1000;
const RECONNECT_MS = 100;
const UNACKNOWLEDGED_MAX = 32;
/** Kept out of the numbering, for SUBSCRIBE and for testing a connection that was left behind. */
const SPARE_PACKET_ID = 65_535;

export interface Profile {
  readonly id: string;
  /** A "renewed" session is persistent, but each connection begins a new one with Clean Start. */
  readonly session: "clean" | "persistent" | "renewed";
  readonly version?: 4 | 5;
  /** It also gives up on an edge that answers pings but acknowledges nothing. */
  readonly isImpatient?: boolean;
  readonly subscribes?: { readonly filter: string; readonly qos: QoS; readonly group?: string };
}

export interface World {
  readonly history: History;
  readonly now: Clock;
  readonly messages: Map<string, Message>;
  readonly timers: Pick<Timers, "after" | "nextTurn">;
  /** Where a load balancer would send a client. */
  edges(): { name: string; connect(): Duplex }[];
  /** Lets time pass until the check holds, and throws if that takes too long. */
  until(what: string, check: () => boolean): Promise<unknown>;
}

export type Exit = "disconnect" | "drop" | "takeover";

interface Line {
  readonly record: Connection;
  readonly socket: Duplex;
  awaitedSinceMs: number | undefined;
  pingedAtMs: number;
}

/** An MQTT client that keeps its side of the session as the specification asks, and records all. */
export class Client {
  readonly profile: Profile;
  isSlow = false;
  /** It stays away until then. */
  restsUntilMs = 0;
  onAccepted: (() => void) | undefined;
  onSubscribed: (() => void) | undefined;
  /** For each publisher, when the newest message that reached this client was sent. */
  readonly heardAtMs = new Map<string, number>();
  /** When its latest live message came, and how long that had been on its way. */
  latest = { atMs: 0, ageMs: 0 };
  /** The topics of this session's deliveries. */
  readonly topicsHeard = new Set<string>();
  /** When the newest of its own acknowledged messages was sent. */
  acknowledgedThroughMs = -1;

  readonly #world: World;
  readonly #random: Random;
  readonly #sockets = new Set<Duplex>();
  #line: Line | undefined;
  /** Left open at a takeover, as when a device changes networks. */
  #leftBehind: Line[] = [];
  #connectionCount = 0;
  /** Since its last CONNACK. Each makes it more patient. */
  #timeOutCount = 0;
  #window = UNACKNOWLEDGED_MAX;
  #messageCount = 0;
  #lastPacketId = 0;
  #isSubscribed = false;
  #subscribedAtMs = 0;
  #retriesAtMs = 0;
  readonly #outgoing = new Map<number, { message: Message; isReleased: boolean }>();
  readonly #unreleased = new Set<number>();

  constructor(world: World, profile: Profile, random: Random) {
    this.#world = world;
    this.profile = profile;
    this.#random = random;
  }

  get edge(): string | undefined {
    return this.#line?.record.edge;
  }

  get isConnected(): boolean {
    return this.#line?.record.acceptedAtMs !== undefined && !this.#line.record.saidDisconnect;
  }

  get isReady(): boolean {
    return this.isConnected && (this.#isSubscribed || !this.profile.subscribes);
  }

  get unacknowledgedCount(): number {
    return this.#outgoing.size;
  }

  get canPublish(): boolean {
    return this.isConnected && this.#outgoing.size < this.#window;
  }

  tick(nowMs: number): void {
    const line = this.#line;
    if (line === undefined) {
      if (nowMs >= Math.max(this.restsUntilMs, this.#retriesAtMs)) this.#open();
    } else if (line.awaitedSinceMs !== undefined) {
      if (nowMs - line.awaitedSinceMs < PATIENCE_MS * (1 + this.#timeOutCount)) return;
      this.#timeOutCount++;
      this.#end(line, "drop");
    } else if (this.profile.isImpatient && nowMs - this.#heldUpSinceMs(line) > PATIENCE_MS) {
      this.#end(line, "drop");
    } else if (nowMs - line.pingedAtMs > PING_INTERVAL_MS) {
      line.pingedAtMs = line.awaitedSinceMs = nowMs;
      this.#send(line, { cmd: "pingreq" });
    }
  }

  publish(topicOf: (number: number) => string, qos: QoS, retain: boolean): void {
    const publisher = this.profile.id;
    const number = this.#messageCount++;
    const message: Message = {
      id: `${publisher}:${number}`,
      ...{ publisher, number, topic: topicOf(number), qos, retain },
      sentAtMs: this.#world.now(),
      sentOn: [],
    };
    this.#world.history.messages.push(message);
    this.#world.messages.set(message.id, message);
    if (qos === 0) return this.#transmit(message, undefined);
    this.#lastPacketId = (this.#lastPacketId % (SPARE_PACKET_ID - 1)) + 1;
    this.#outgoing.set(this.#lastPacketId, { message, isReleased: false });
    this.#transmit(message, this.#lastPacketId);
  }

  /** It comes back on any edge, once it has rested. */
  leave(exit: Exit): void {
    const line = this.#line!;
    if (exit === "drop") return this.#end(line, "drop");
    if (exit === "takeover") {
      this.#leftBehind.push(line);
      return this.#open();
    }
    this.#send(line, { cmd: "disconnect" });
    line.record.saidDisconnect = true;
    line.awaitedSinceMs = this.#world.now();
  }

  /** Ends its sockets, and leaves the history as it stands. */
  close(): void {
    for (const socket of this.#sockets) socket.removeAllListeners("close").destroy();
  }

  #heldUpSinceMs({ record }: Line): number {
    const [oldest] = this.#outgoing.values();
    return Math.max(oldest?.message.sentAtMs ?? Infinity, record.acceptedAtMs!);
  }

  #open(): void {
    const { history, now } = this.#world;
    const { id: client, session, version = 5 } = this.profile;
    const edge = this.#random.pick(this.#world.edges());
    const id = `${client}#${++this.#connectionCount}`;
    const record: Connection = {
      id,
      client,
      edge: edge.name,
      session: session === "persistent" ? client : id,
      isPersistent: session !== "clean",
      openedAtMs: now(),
    };
    history.connections.push(record);
    const socket = edge.connect();
    const line = { record, socket, awaitedSinceMs: now(), pingedAtMs: 0 };
    this.#line = line;
    this.#sockets.add(socket);

    const parser = mqttPacket.parser({ protocolVersion: version });
    parser.on("packet", (packet) => this.#receive(line, packet));
    socket.on("data", (chunk) => parser.parse(chunk));
    socket.on("error", () => {}); // "close" follows
    socket.on("close", () => this.#end(line, line.record.saidDisconnect ? "disconnect" : "server"));
    this.#send(line, {
      cmd: "connect",
      clientId: client,
      username: client,
      protocolVersion: version,
      clean: session !== "persistent",
      keepalive: 120,
      properties: { sessionExpiryInterval: record.isPersistent ? 86_400 : 0 },
      will: { topic: `status/${client}`, payload: Buffer.from(id), qos: 1, retain: true },
    });
  }

  #end(line: Line, endedBy: Connection["endedBy"]): void {
    if (!this.#sockets.delete(line.socket)) return;
    Object.assign(line.record, { endedBy, endedAtMs: this.#world.now() });
    line.socket.destroy();
    if (line !== this.#line) return;
    this.#line = undefined;
    this.#retriesAtMs = this.#world.now() + RECONNECT_MS;
  }

  #send({ socket }: Line, packet: Packet): void {
    if (!socket.writableCorked) {
      socket.cork();
      process.nextTick(() => socket.uncork());
    }
    socket.write(mqttPacket.generate(packet, { protocolVersion: this.profile.version ?? 5 }));
  }

  #transmit({ id, topic, qos, retain, sentOn }: Message, messageId: number | undefined): void {
    const line = this.#line!;
    const dup = sentOn.push(line.record.id) > 1;
    this.#send(line, { cmd: "publish", topic, payload: id, qos, retain, dup, messageId });
  }

  #receive(line: Line, packet: Packet): void {
    if (packet.cmd === "disconnect") line.record.reasonCode = packet.reasonCode;
    if (line !== this.#line) return this.#receiveLeftBehind(line, packet);
    if (line.record.saidDisconnect) return;
    const messageId = packet.messageId!;
    switch (packet.cmd) {
      case "connack":
        return this.#onConnack(line, packet);
      case "pingresp":
        return void (line.awaitedSinceMs = undefined);
      case "suback":
        return this.#onSuback(line, packet.granted[0] as number);
      case "publish":
        return this.#onPublish(line, packet);
      case "pubrel":
        this.#unreleased.delete(messageId);
        return this.#send(line, { cmd: "pubcomp", messageId });
      case "puback":
      case "pubrec":
        return this.#onAnswer(line, messageId, packet.reasonCode ?? 0);
      case "pubcomp":
        return void this.#outgoing.delete(messageId);
    }
  }

  #receiveLeftBehind({ record }: Line, packet: Packet): void {
    if (packet.cmd !== "publish") {
      if (packet.cmd === "puback" && packet.messageId === SPARE_PACKET_ID)
        record.workedAtMs = this.#world.now();
      return;
    }
    const sentAtMs = this.#world.messages.get(packet.payload.toString())?.sentAtMs ?? 0;
    record.workedAtMs = Math.max(record.workedAtMs ?? 0, sentAtMs);
  }

  #onConnack(line: Line, connack: IConnackPacket): void {
    const { sessionPresent, reasonCode, returnCode, properties } = connack;
    if (reasonCode || returnCode) return this.#end(line, "server");
    Object.assign(line.record, { sessionPresent, acceptedAtMs: this.#world.now() });
    line.awaitedSinceMs = undefined;
    this.#timeOutCount = 0;
    // One is kept for testing a connection that was left behind.
    this.#window = Math.min(UNACKNOWLEDGED_MAX, (properties?.receiveMaximum ?? Infinity) - 1);
    // An old connection that acknowledges this is a second owner.
    for (const old of this.#leftBehind.splice(0)) {
      const flags = { qos: 1, retain: false, dup: false, messageId: SPARE_PACKET_ID } as const;
      this.#send(old, { cmd: "publish", topic: "left-behind", payload: "", ...flags });
    }

    if (!sessionPresent) {
      this.#outgoing.clear();
      this.#unreleased.clear();
      this.topicsHeard.clear();
      this.#isSubscribed = false;
    }
    for (const [messageId, { message, isReleased }] of this.#outgoing) {
      if (isReleased) this.#send(line, { cmd: "pubrel", messageId });
      else this.#transmit(message, messageId);
    }
    if (this.profile.subscribes && !this.#isSubscribed) {
      const { filter, qos, group } = this.profile.subscribes;
      const subscriptions = [{ topic: group ? `$share/${group}/${filter}` : filter, qos }];
      this.#subscribedAtMs = this.#world.now();
      this.#send(line, { cmd: "subscribe", messageId: SPARE_PACKET_ID, subscriptions });
    }
    this.onAccepted?.();
  }

  #onSuback({ record: { session, client } }: Line, granted: number): void {
    const { history, now } = this.#world;
    const { filter, qos, group } = this.profile.subscribes!;
    if (granted !== qos) return; // It never becomes ready, which the run reports.
    this.#isSubscribed = true;
    const times = { requestedAtMs: this.#subscribedAtMs, grantedAtMs: now() };
    history.subscriptions.push({ session, client, filter, group, ...times });
    this.onSubscribed?.();
  }

  #onPublish(line: Line, { topic, qos, retain, messageId, ...packet }: IPublishPacket): void {
    const { history, messages, now } = this.#world;
    const { record } = line;
    if (qos < 2 || !this.#unreleased.has(messageId!)) {
      const payload = packet.payload.toString();
      const connection = record.id;
      const flags = { isReplay: retain, isResend: packet.dup };
      history.deliveries.push({ connection, payload, topic, qos, ...flags, atMs: now() });
      this.topicsHeard.add(topic);
      const message = messages.get(payload);
      if (message && !retain) this.latest = { atMs: now(), ageMs: now() - message.sentAtMs };
      if (message && message.sentAtMs > (this.heardAtMs.get(message.publisher) ?? -1))
        this.heardAtMs.set(message.publisher, message.sentAtMs);
    }
    if (qos === 2) this.#unreleased.add(messageId!);
    if (qos === 0) return;
    if (this.isSlow) record.unacknowledgedCount = (record.unacknowledgedCount ?? 0) + 1;
    else this.#send(line, { cmd: qos === 1 ? "puback" : "pubrec", messageId });
  }

  #onAnswer(line: Line, messageId: number, reasonCode: number): void {
    const flight = this.#outgoing.get(messageId);
    if (flight === undefined) {
      throw new Error(
        `${line.record.id} got an answer to packet ${messageId}, which it never sent`,
      );
    }
    const { message } = flight;
    const isRefused = reasonCode >= 0x80;
    if (isRefused) message.isRefused = true;
    else {
      message.acknowledgedAtMs = this.#world.now();
      this.acknowledgedThroughMs = message.sentAtMs;
    }
    if (isRefused || message.qos === 1) return void this.#outgoing.delete(messageId);
    flight.isReleased = true;
    this.#send(line, { cmd: "pubrel", messageId });
  }
}

import { isFailure, NEVER_EXPIRES, ReasonCode, reasonName } from "@dunlin/protocol";
import { type Deferred, deferred, Scope } from "@dunlin/runtime";
import type { IConnackPacket, IConnectPacket, IPublishPacket, Packet } from "mqtt-packet";
import type { MqttConfig } from "../../config/connector.ts";
import { type Incoming, type Publish, Wire } from "./wire.ts";

const KEEP_ALIVE_SECONDS = 30;
const TICK_MS = 1000;
const CONNACK_TICKS_MAX = 10;
const ANSWER_TICKS_MAX = 30;
const PAUSE_MS_MAX = 10_000;
const RECEIVE_MAXIMUM = 1000;
/** For a broker that states no Receive Maximum. Hosted ones allow as few as 100. */
const WINDOW = 100;

/** MQTT 3.1.1's CONNACK codes, from 1 on. */
const OLD_REFUSALS = [
  ReasonCode.UnsupportedProtocolVersion,
  ReasonCode.ClientIdentifierNotValid,
  ReasonCode.ServerUnavailable,
  ReasonCode.BadUserNameOrPassword,
  ReasonCode.NotAuthorized,
];

/** "bridge" is 3.1.1 at level 0x84, which asks for No Local and Retain As Published. */
export type Dialect = "5" | "bridge" | "3.1.1";

export class ConnectRefusal extends Error {
  constructor(readonly code: number) {
    super(`the broker refused the connection: ${reasonName(code)}`);
  }
}

/** The broker, or the network, ended a connection that had been made. */
export class HangUp extends Error {}

/** One connection to a broker, in a persistent session. Each request rejects when it ends. */
export class Client {
  readonly scope: Scope;
  /** Rejects with the cause. */
  readonly ended: Promise<never>;
  connack: IConnackPacket | undefined;
  /** While this is set, messages are to be left unacknowledged. */
  isPassingOver = false;
  readonly #wire: Wire;
  readonly #accepted = deferred();
  readonly #requests = new Map<number, Deferred<Incoming>>();
  readonly #pings: Deferred<void>[] = [];
  #lastPacketId = 0;
  #ticks = 0;
  #unansweredTicks = 0;

  constructor(
    config: MqttConfig,
    readonly dialect: Dialect,
    outer: Scope,
    private readonly onPublish: (publish: Publish, client: Client) => void,
  ) {
    this.scope = new Scope(outer);
    this.#wire = new Wire(config, dialect === "5" ? 5 : 4, (packet) => this.#handle(packet));
    const { socket } = this.#wire;
    const close = (): void => this.close();
    outer.signal.addEventListener("abort", close);

    let cause: Error | undefined;
    socket.on("error", (error: NodeJS.ErrnoException) => {
      if (error.code !== "ECONNRESET" && error.code !== "EPIPE") cause ??= error;
    });
    this.ended = new Promise((_, reject) =>
      socket.on("close", () => {
        outer.signal.removeEventListener("abort", close);
        this.scope.end();
        cause ??= new HangUp("the broker closed the connection");
        for (const each of [...this.#requests.values(), ...this.#pings]) each.reject(cause);
        reject(cause);
      }),
    );
    this.ended.catch(() => {});
    this.scope.every(TICK_MS, () => this.#tick());
    this.#wire.write(connectPacket(config, dialect));
  }

  accepted(): Promise<void> {
    return Promise.race([this.#accepted.promise, this.ended]);
  }

  /** How many of our messages may be unacknowledged. */
  get window(): number {
    return this.connack?.properties?.receiveMaximum ?? WINDOW;
  }

  get qosMax(): number {
    return this.connack?.properties?.maximumQoS ?? 2;
  }

  /** False if the broker refuses it. One filter to a packet, since hosted brokers take only a few. */
  async subscribe(filter: string): Promise<boolean> {
    // Retained messages come only with a subscription that the session did not have.
    const options = this.dialect === "5" ? { nl: true, rap: true, rh: 1 } : {};
    const answer = await this.#request((messageId) => ({
      cmd: "subscribe",
      messageId,
      subscriptions: [{ topic: filter, qos: 1, ...options }],
    }));
    const [code] = answer.cmd === "suback" ? (answer.granted as number[]) : [];
    return code !== undefined && !isFailure(code);
  }

  async unsubscribe(filter: string): Promise<void> {
    await this.#request((messageId) => ({
      cmd: "unsubscribe",
      messageId,
      unsubscriptions: [filter],
    }));
  }

  /** Gives the reason code, within what the broker has said that it can take. */
  async publish(message: Omit<IPublishPacket, "cmd" | "dup">): Promise<number> {
    const limits = this.connack?.properties;
    const qos = this.qosMax === 0 ? 0 : message.qos;
    const retain = message.retain && limits?.retainAvailable !== false;
    const messageId = this.#nextPacketId();
    const bytes = this.#wire.encode({
      cmd: "publish",
      dup: false,
      messageId,
      ...message,
      qos,
      retain,
    });
    if (bytes.length > (limits?.maximumPacketSize ?? Infinity)) return ReasonCode.PacketTooLarge;
    if (qos > 0) {
      const answer = await this.#request(() => bytes, messageId);
      return (answer.cmd === "puback" && answer.reasonCode) || ReasonCode.Success;
    }
    this.#wire.write(bytes);
    return ReasonCode.Success;
  }

  /** Resolves when the broker has read all that was sent before. */
  ping(): Promise<void> {
    if (this.scope.isOver) return this.ended;
    const ping = deferred();
    this.#pings.push(ping);
    this.#wire.write({ cmd: "pingreq" });
    return ping.promise;
  }

  acknowledge({ qos, messageId }: Publish): void {
    // QoS 2 comes only from a session that another client has subscribed for.
    if (qos > 0)
      this.#wire.write({ cmd: qos === 1 ? "puback" : "pubrec", messageId, reasonCode: 0 });
  }

  /**
   * Reads nothing more until there is room for messages. If that takes long, it reads on and passes over
   * them, and then reconnects to get them again: room may come only from sending, which needs PUBACKs.
   */
  holdBack(room: Promise<void>): void {
    const { socket } = this.#wire;
    if (socket.isPaused()) return;
    socket.pause();
    const timer = this.scope.after(PAUSE_MS_MAX, () => {
      this.isPassingOver = true;
      socket.resume();
    });
    const goOn = (): void => {
      timer.cancel();
      if (this.isPassingOver) this.close();
      else socket.resume();
    };
    room.then(goOn, () => this.close());
  }

  close(): void {
    const { socket } = this.#wire;
    if (this.connack === undefined) return void socket.destroy();
    this.#wire.write({ cmd: "disconnect", reasonCode: 0 });
    socket.destroySoon();
    this.scope.after(TICK_MS, () => socket.destroy());
  }

  #nextPacketId(): number {
    do this.#lastPacketId = (this.#lastPacketId % 0xffff) + 1;
    while (this.#requests.has(this.#lastPacketId));
    return this.#lastPacketId;
  }

  #request(
    packetOf: (messageId: number) => Packet | Buffer,
    messageId = this.#nextPacketId(),
  ): Promise<Incoming> {
    if (this.scope.isOver) return this.ended;
    const request = deferred<Incoming>();
    this.#requests.set(messageId, request);
    this.#wire.write(packetOf(messageId));
    return request.promise;
  }

  #handle(packet: Incoming): void {
    switch (packet.cmd) {
      case "connack": {
        const given = packet.reasonCode ?? packet.returnCode ?? 0;
        if (given !== 0) throw new ConnectRefusal(OLD_REFUSALS[given - 1] ?? given);
        this.connack = packet;
        return this.#accepted.resolve();
      }
      case "publish":
        return this.onPublish(packet, this);
      case "pubrel":
        return this.#wire.write({ cmd: "pubcomp", messageId: packet.messageId, reasonCode: 0 });
      case "pingresp":
        // It says nothing of a PUBLISH that the broker has left unanswered.
        if (this.#requests.size === 0) this.#unansweredTicks = 0;
        return this.#pings.shift()?.resolve();
      case "disconnect":
        throw disconnection(packet.reasonCode ?? 0);
      default:
        this.#unansweredTicks = 0;
        this.#requests.get(packet.messageId!)?.resolve(packet);
        this.#requests.delete(packet.messageId!);
    }
  }

  #tick(): void {
    const { socket } = this.#wire;
    const ticksMax = this.connack ? ANSWER_TICKS_MAX : CONNACK_TICKS_MAX;
    const isOwed = !this.connack || this.#requests.size + this.#pings.length > 0;
    this.#unansweredTicks = isOwed ? this.#unansweredTicks + 1 : 0;
    if (this.#unansweredTicks > ticksMax) {
      socket.destroy(new Error(`no answer within ${ticksMax} s`));
    }
    const keepAlive = this.connack?.properties?.serverKeepAlive || KEEP_ALIVE_SECONDS;
    if (this.connack && ++this.#ticks % Math.ceil(keepAlive / 2) === 0) this.ping().catch(() => {});
  }
}

function disconnection(code: number): Error {
  const message = `the broker closed the connection: ${reasonName(code)}`;
  const blamesNoMessage: number[] = [
    ReasonCode.ServerBusy,
    ReasonCode.ServerShuttingDown,
    ReasonCode.SessionTakenOver,
    ReasonCode.MessageRateTooHigh,
    ReasonCode.QuotaExceeded,
  ];
  return blamesNoMessage.includes(code) ? new Error(message) : new HangUp(message);
}

function connectPacket(config: MqttConfig, dialect: Dialect): IConnectPacket {
  const { clientId, username, password } = config;
  return {
    cmd: "connect",
    protocolVersion: dialect === "5" ? 5 : 4,
    // The library has this, though its types do not.
    ...{ bridgeMode: dialect === "bridge" },
    clientId,
    username,
    password: password === undefined ? undefined : Buffer.from(password),
    clean: false,
    keepalive: KEEP_ALIVE_SECONDS,
    properties: { sessionExpiryInterval: NEVER_EXPIRES, receiveMaximum: RECEIVE_MAXIMUM },
  };
}

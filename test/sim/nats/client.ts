import type { DialOptions, NatsClient, NatsHeaders } from "@dunlin/nats";
import type { Clock, Timer } from "@dunlin/runtime";
import { Socket, type Route, type Server, type Subscription } from "./socket.ts";
import type { Subscriber } from "./subscriptions.ts";
import { headerBlock, latencyMs, NO_BYTES } from "./world.ts";

const CONNECT_TIMEOUT_MS = 2000;
const RECONNECT_WAIT_MS = 250;

/** Does what the NATS library does. All that its process can notice runs on that process's clock. */
export class Client implements NatsClient {
  readonly info: NatsClient["info"];
  isUp = false;
  private socket: Socket | undefined;
  private readonly subscriptions = new Set<Subscription>();
  /** The next step towards a connection. */
  private connecting: Timer | undefined;
  private pingTimeout: Timer | undefined;
  private isClosed = false;

  constructor(
    private readonly server: Server,
    private readonly route: Route,
    private readonly options: DialOptions,
    private readonly clock: Clock,
  ) {
    const { version, payloadBytesMax, servers } = server.world;
    this.info = {
      version: version === "2.10" ? "2.10.27" : "2.15.1",
      max_payload: payloadBytesMax,
      server_name: "server",
      jetstream: true,
      ...(servers > 1 && { cluster: "cluster" }),
    };
  }

  publish(subject: string, bytes?: Uint8Array, reply?: string, headers?: NatsHeaders): void {
    const data = bytes ? Buffer.from(bytes) : NO_BYTES;
    if (data.length + headerBlock(headers).length > this.info.max_payload) {
      throw new Error("'payload' max_payload size exceeded");
    }
    this.socket?.publish({ subject, data, reply, headers });
  }

  subscribe(filter: string, onMessage: Subscriber): () => void {
    const subscription: Subscription = { filter, onMessage };
    this.subscriptions.add(subscription);
    this.socket?.subscribe(subscription);
    return () => {
      subscription.onMessage = undefined;
      if (this.subscriptions.delete(subscription)) this.socket?.unsubscribe(subscription);
    };
  }

  reconnect(): void {
    this.drop(1);
  }

  /** One attempt. */
  connect(onOutcome: (failure?: Error) => void): void {
    const { route, server } = this;
    const waitMs = route.isCut ? CONNECT_TIMEOUT_MS : 4 * (latencyMs(server.world) + route.delayMs);
    this.connecting = this.clock.after(Math.min(waitMs, CONNECT_TIMEOUT_MS), () => {
      if (route.isCut || waitMs >= CONNECT_TIMEOUT_MS) return onOutcome(new Error("timeout"));
      if (server.world.clock.monotonicMs() < server.downUntilMs) {
        return onOutcome(new Error("connection refused"));
      }
      this.socket = new Socket(server, route, this.clock, () => this.drop(0));
      for (const subscription of this.subscriptions) this.socket.subscribe(subscription);
      this.isUp = true;
      onOutcome();
    });
  }

  /** Ends the socket, and connects again. `keptShare` of what was sent still arrives. */
  drop(keptShare: number): void {
    if (this.socket === undefined) return;
    this.closeSocket(keptShare);
    this.connecting = this.clock.after(latencyMs(this.server.world), () => {
      this.isUp = false;
      this.options.onUpOrDown(false);
      if (!this.isClosed) this.keepConnecting();
    });
  }

  /**
   * Nothing passes either way until the returned function is called. The client gives up on the
   * socket after two unanswered pings, or after `patienceMsMax`.
   */
  stall(patienceMsMax = Infinity): () => void {
    const { socket } = this;
    if (socket === undefined) return () => {};
    socket.toServer.stall();
    socket.toClient.stall();
    const pingsMs = (2 + this.server.world.random.fraction()) * this.options.pingIntervalMs;
    const timer = this.clock.after(Math.min(pingsMs, patienceMsMax), () => {
      if (this.socket === socket) this.drop(1);
    });
    this.pingTimeout = timer;
    return () => {
      timer.cancel();
      socket.toServer.resume();
      socket.toClient.resume();
    };
  }

  close(keptShare: number): void {
    this.isClosed = true;
    this.connecting?.cancel();
    this.closeSocket(keptShare);
  }

  private keepConnecting(): void {
    const waitMs = this.server.world.random.fraction() * RECONNECT_WAIT_MS * 1.4;
    this.connecting = this.clock.after(waitMs, () =>
      this.connect((failure) => (failure ? this.keepConnecting() : this.options.onUpOrDown(true))),
    );
  }

  private closeSocket(keptShare: number): void {
    this.pingTimeout?.cancel();
    this.socket?.close(keptShare);
    this.socket = undefined;
  }
}

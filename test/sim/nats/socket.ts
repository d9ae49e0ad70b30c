import type { NatsMessage } from "@dunlin/nats";
import type { Clock } from "@dunlin/runtime";
import type { JetStream } from "./jetstream.ts";
import { Pipe } from "./pipe.ts";
import type { Subscriber, Subscriptions } from "./subscriptions.ts";
import { latencyMs, statusMessage, type World } from "./world.ts";

/** `max_pending`: the server drops a client that has more than this still to read. */
const UNREAD_BYTES_MAX = 64 * 2 ** 20;
/** `max_control_line` */
const LINE_BYTES_MAX = 4096;

/** The servers, as one. */
export interface Server {
  readonly world: World;
  readonly subscriptions: Subscriptions;
  readonly jetStream: JetStream;
  downUntilMs: number;
  /** Rises with each kill, which loses what the servers had not read yet. */
  killCount: number;
}

/** The state of the network between one host and the servers. */
export interface Route {
  isCut: boolean;
  delayMs: number;
  losesAnswersUntilMs: number;
  onPublish?: (message: NatsMessage) => void;
}

export interface Subscription {
  readonly filter: string;
  onMessage: Subscriber | undefined;
}

/** One TCP connection. A client makes a new one each time that it reconnects. */
export class Socket {
  readonly toServer: Pipe;
  readonly toClient: Pipe;
  private readonly subscribed = new Map<Subscription, Subscriber>();
  private readonly killCount: number;
  private isOpen = true;
  private unreadBytes = 0;

  constructor(
    private readonly server: Server,
    private readonly route: Route,
    processClock: Clock,
    private readonly onDropped: () => void,
  ) {
    this.toServer = new Pipe(server.world.clock);
    this.toClient = new Pipe(server.world.clock, processClock);
    this.killCount = server.killCount;
  }

  publish(message: NatsMessage): void {
    const { subscriptions, jetStream } = this.server;
    const { subject, reply } = message;
    this.route.onPublish?.(message);
    this.send(() => {
      if (subject.length + (reply?.length ?? 0) > LINE_BYTES_MAX) return this.dropByServer();
      const isHeard = subscriptions.send(message);
      if (!jetStream.receive(message) && !isHeard && reply) {
        subscriptions.send(statusMessage(reply, 503));
      }
    });
  }

  subscribe(subscription: Subscription): void {
    this.send(() => {
      if (!this.isOpen) return;
      const subscriber: Subscriber = (message) => this.deliver(subscription, message);
      this.subscribed.set(subscription, subscriber);
      this.server.subscriptions.add(subscription.filter, subscriber);
    });
  }

  unsubscribe(subscription: Subscription): void {
    this.send(() => this.forget(subscription));
  }

  /** Of what the client has sent, a share at the front still arrives. */
  close(keptShare: number): void {
    this.isOpen = false;
    this.toServer.truncate(this.route.isCut ? 0 : keptShare);
    this.toClient.truncate();
    for (const subscription of this.subscribed.keys()) this.forget(subscription);
  }

  private send(arrive: () => void): void {
    this.toServer.push(this.delayMs(), () => this.killCount === this.server.killCount && arrive());
  }

  private deliver(subscription: Subscription, message: NatsMessage): void {
    const isAnswer = subscription.filter.startsWith("_INBOX.");
    if (isAnswer && this.server.world.clock.monotonicMs() < this.route.losesAnswersUntilMs) return;
    if ((this.unreadBytes += message.data.length) > UNREAD_BYTES_MAX) return this.dropByServer();
    this.toClient.push(this.delayMs(), () => {
      this.unreadBytes -= message.data.length;
      // A copy, so that no process can change what another reads.
      subscription.onMessage?.({ ...message, data: Buffer.from(message.data) });
    });
  }

  private dropByServer(): void {
    if (this.isOpen) this.onDropped();
  }

  private forget(subscription: Subscription): void {
    const subscriber = this.subscribed.get(subscription);
    if (subscriber) this.server.subscriptions.remove(subscription.filter, subscriber);
    this.subscribed.delete(subscription);
  }

  private delayMs(): number {
    return latencyMs(this.server.world) + this.route.delayMs;
  }
}

import type { Dial, NatsMessage } from "@dunlin/nats";
import { Client } from "./client.ts";
import type { Route, Server } from "./socket.ts";

/** A machine from which processes reach NATS, and what can go wrong between the two. */
export class Host {
  private readonly route: Route = { isCut: false, delayMs: 0, losesAnswersUntilMs: -Infinity };
  private readonly clients = new Set<Client>();
  private resumes: (() => void)[] = [];

  constructor(private readonly server: Server) {}

  readonly dial: Dial = (options, scope) =>
    new Promise((resolve, reject) => {
      scope.signal.throwIfAborted();
      const client = new Client(this.server, this.route, options, scope.clock);
      const close = (reason: Error) => {
        scope.signal.removeEventListener("abort", onEnd);
        if (this.clients.delete(client)) client.close(1);
        reject(reason);
      };
      const onEnd = () => close(scope.signal.reason as Error);
      scope.signal.addEventListener("abort", onEnd);
      this.clients.add(client);
      client.connect((failure) => (failure ? close(failure) : resolve(client)));
    });

  get isConnected(): boolean {
    return [...this.clients].every(({ isUp }) => isUp);
  }

  /** Hears of each message as its process sends it. */
  watch(onPublish: (message: NatsMessage) => void): void {
    this.route.onPublish = onPublish;
  }

  /** A partition. Connections stall, and each drops if its pings run out before `heal`. */
  cut(): void {
    if (this.route.isCut) return;
    this.route.isCut = true;
    this.resumes = [...this.clients].map((client) => client.stall());
  }

  heal(): void {
    this.route.isCut = false;
    for (const resume of this.resumes.splice(0)) resume();
  }

  /** What is in flight is lost, either way. */
  dropConnections(): void {
    for (const client of this.clients) client.drop(0);
  }

  /** Added to each message, either way. */
  setDelay(ms: number): void {
    this.route.delayMs = ms;
  }

  /**
   * The server of its connections freezes for `ms`. They move to another within half that time, so
   * what they had sent arrives after its retries.
   */
  holdRequests(ms: number): void {
    const resumes = [...this.clients].map((client) => client.stall(ms / 2));
    this.server.world.clock.after(ms, () => resumes.forEach((resume) => resume()));
  }

  /** Requests are carried out, but neither replies nor a consumer's messages come back. */
  loseAnswers(ms: number): void {
    const untilMs = this.server.world.clock.monotonicMs() + ms;
    this.route.losesAnswersUntilMs = Math.max(this.route.losesAnswersUntilMs, untilMs);
  }

  /** Its connections close for good, though some of what they sent may arrive. It can dial anew. */
  crash(): void {
    for (const client of this.clients) client.close(this.server.world.random.fraction());
    this.clients.clear();
  }
}

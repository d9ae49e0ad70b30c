import { natsIdentityCheck, Scope } from "@dunlin/runtime";
import * as nats from "@nats-io/transport-node";
import type { NatsConfig } from "../../config/connector.ts";
import type { Health } from "../health.ts";
import type { Envelope, Outcome } from "../kind.ts";
import { refused, retry } from "../outcomes.ts";
import { NO_TOPIC_LEFT } from "../topic-map.ts";
import type { Translator } from "./translator.ts";

const CONNECT_TIMEOUT_MS = 5000;
const PING_INTERVAL_MS = 5000;

/** One connection to the user's NATS. All that was under way on it ends with it. */
export class Connection {
  readonly scope: Scope;
  /** Rejects with the cause. */
  readonly ended: Promise<never>;
  onDenied: (subject: string) => void = () => {};
  readonly #problems = new Map<string, string>();

  private constructor(
    readonly client: nats.NatsConnection,
    readonly translator: Translator,
    private readonly health: Health,
    outer: Scope,
  ) {
    this.scope = new Scope(outer);
    const close = (): void => void client.close();
    outer.signal.addEventListener("abort", close);
    if (outer.isOver) close();
    this.ended = client.closed().then((error) => {
      outer.signal.removeEventListener("abort", close);
      this.scope.end();
      throw error ?? new Error("the connection was closed");
    });
    this.scope.spawn(this.#watchDenials());
  }

  static async open(
    config: NatsConfig,
    translator: Translator,
    health: Health,
    scope: Scope,
  ): Promise<Connection> {
    return new Connection(await nats.connect(optionsOf(config)), translator, health, scope);
  }

  /** Says what keeps one part from working, or that nothing does. */
  report(part: string, problem: string | undefined): void {
    if (this.scope.isOver) return;
    if (problem === undefined) this.#problems.delete(part);
    else this.#problems.set(part, problem);
    if (this.#problems.size === 0) this.health.connected();
    else if (problem !== undefined) this.health.failed("waiting", problem);
  }

  /** An outcome if it did not leave. */
  publish(envelope: Envelope, subject: string | undefined, reply?: string): Outcome | undefined {
    if (subject === undefined) return refused(NO_TOPIC_LEFT);
    const headers = this.translator.headersOf(envelope);
    try {
      this.client.publish(subject, envelope.payload, { headers, reply });
      return undefined;
    } catch (error) {
      return error instanceof nats.InvalidArgumentError
        ? refused("it is larger than the NATS server's max_payload")
        : retry("the connection was closed");
    }
  }

  async #watchDenials(): Promise<void> {
    for await (const status of this.client.status()) {
      const error = status.type === "error" ? status.error : undefined;
      if (!(error instanceof nats.PermissionViolationError)) continue;
      if (error.operation === "publish") this.onDenied(error.subject);
      else this.report(error.subject, `our NATS user may not subscribe to ${error.subject}`);
    }
  }
}

export const DENIED = refused("our NATS user may not publish to its subject");

function optionsOf(config: NatsConfig): nats.ConnectionOptions {
  const { username, password, credentials, tls } = config;
  const urls = config.url.split(",").map((each) => new URL(each));
  return {
    servers: urls.map(({ host }) => host),
    name: `${config.origin}-${config.name}`,
    // In NATS's URLs, a user with no password is a token.
    ...(password === undefined
      ? { token: config.token ?? username }
      : { user: username, pass: password }),
    ...(credentials && { authenticator: nats.credsAuthenticator(Buffer.from(credentials)) }),
    tls: tls && ({ ...tls, checkServerIdentity: natsIdentityCheck(urls) } as nats.TlsOptions),
    // While it reconnects, the library drops what is published.
    reconnect: false,
    noAsyncTraces: true,
    timeout: CONNECT_TIMEOUT_MS,
    pingInterval: PING_INTERVAL_MS,
    maxPingOut: 3,
  };
}

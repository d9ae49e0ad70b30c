import {
  AuthorizationError,
  connect,
  PermissionViolationError,
  type NatsConnection,
} from "@nats-io/transport-node";
import { StartupError, type Scope } from "@dunlin/runtime";
import { CAPACITY_PROBE } from "@dunlin/wire";
import { credentials, tlsOptions } from "./credentials.ts";
import { BRIEF_MS, EXPIRY_MS, Obstacle, Patience } from "./obstacles.ts";
import type { NatsOptions } from "./options.ts";
import { isNatsNewEnough, NATS_VERSION_MIN } from "./version.ts";

const RETRY_MS = 250;

/** A connection that lasts as long as the scope, and whether it is up at this moment. */
export interface Nats {
  readonly connection: NatsConnection;
  readonly payloadBytesMax: number;
  readonly domain: string | undefined;
  /** Whether a reconnect could reach another server. */
  readonly hasOtherServers: boolean;
  isUp: boolean;
  /** When it last connected, by `performance.now`. */
  upSinceMs: number;
}

/** Of the server that we talk to. A lone leaf node reports a cluster too, named after itself. */
export function isClustered({ info }: NatsConnection): boolean {
  return info?.cluster !== undefined && info.cluster !== info.server_name;
}

interface Purpose {
  readonly name: string;
  /** Two unanswered pings end a stalled connection, so that another server is tried. */
  readonly pingIntervalMs: number;
  readonly logsOutages: boolean;
}

export async function connectToNats(
  options: NatsOptions,
  purpose: Purpose,
  scope: Scope,
): Promise<Nats> {
  const connection = await dial(options, purpose, scope);
  const close = (): void => void connection.close();
  if (scope.isOver) close();
  scope.signal.throwIfAborted();
  scope.onEnd(close);

  const { version = "unknown", max_payload = 0 } = connection.info ?? {};
  if (!isNatsNewEnough(version)) {
    throw new StartupError(
      `NATS ${version} is too old: Dunlin needs ${NATS_VERSION_MIN} or newer.`,
    );
  }
  const nats = {
    connection,
    payloadBytesMax: max_payload,
    domain: options.natsDomain,
    hasOtherServers: options.natsUrls.length > 1 || isClustered(connection),
    isUp: true,
    upSinceMs: performance.now(),
  };
  scope.spawn(followStatus(nats, purpose, scope));
  return nats;
}

async function dial(options: NatsOptions, purpose: Purpose, scope: Scope): Promise<NatsConnection> {
  const urls = options.natsUrls.map((url) => new URL(url.includes("://") ? url : `nats://${url}`));
  const servers = urls.map((url) => url.host);
  const patience = new Patience();
  for (let attempt = 0; ; attempt++) {
    try {
      return await connect({
        servers,
        name: purpose.name,
        ...credentials(urls, options),
        tls: tlsOptions(urls, options),
        timeout: 2000,
        maxReconnectAttempts: -1,
        reconnectTimeWait: RETRY_MS,
        ignoreAuthErrorAbort: true,
        pingInterval: purpose.pingIntervalMs,
        maxPingOut: 2,
        noAsyncTraces: true,
      });
    } catch (error) {
      if (error instanceof AuthorizationError) {
        throw new StartupError(
          "NATS refused our credentials: check nats-url, and nats-token, nats-user or nats-creds.",
        );
      }
      const obstacle = obstacleToDialling(error as Error);
      if (patience.isExhaustedBy(obstacle)) throw obstacle;
      if (purpose.logsOutages && attempt % 40 === 0) {
        scope.log.warn({ servers, cause: String(error) }, "NATS is unreachable; still trying");
      }
      await scope.sleep(RETRY_MS);
    }
  }
}

function obstacleToDialling({ message }: Error): Obstacle | undefined {
  if (/maximum account active connections/i.test(message)) {
    const sentence = "Our NATS account has all its connections: raise its max_connections.";
    return new Obstacle(sentence, EXPIRY_MS);
  }
  if (!/certificate|support 'tls'/i.test(message)) return undefined;
  const cause = message.replace(/\s+/g, " ").trim();
  const advice = "check nats-url, nats-ca and nats-cert";
  return new Obstacle(`TLS with NATS fails (${cause}): ${advice}.`, BRIEF_MS);
}

async function followStatus(nats: Nats, purpose: Purpose, scope: Scope): Promise<void> {
  for await (const status of nats.connection.status()) {
    const { type } = status;
    // Whoever sent what was denied sees only silence.
    if (type === "error" && status.error instanceof PermissionViolationError) {
      const { operation, subject } = status.error;
      // We can do without these: the server removes an idle consumer by itself.
      if (subject.includes(".API.CONSUMER.DELETE.") || subject.endsWith(CAPACITY_PROBE)) continue;
      const verb = operation === "publish" ? "publish" : "subscribe";
      scope.fail(
        new StartupError(
          `NATS does not let us ${verb} to ${subject}: allow it in our user's permissions.`,
        ),
      );
    }
    if (type !== "disconnect" && type !== "reconnect") continue;
    nats.isUp = type === "reconnect";
    if (nats.isUp) nats.upSinceMs = performance.now();
    if (!purpose.logsOutages || scope.isOver) continue;
    if (nats.isUp) scope.log.info("NATS is reachable again");
    else scope.log.warn("NATS is unreachable; still trying");
  }
  scope.end();
}

import { StartupError, type Scope } from "@dunlin/runtime";
import { CAPACITY_PROBE } from "@dunlin/wire";
import type { Dial, DialOptions, NatsClient } from "./client.ts";
import { serverUrls, type NatsOptions } from "./options.ts";
import { Requests } from "./requests.ts";
import { GracePeriod, setupErrorInDialling } from "./setup-errors.ts";
import { isNatsNewEnough, NATS_VERSION_MIN } from "./version.ts";

const RETRY_MS = 250;

/** A connection that lasts as long as the scope. */
export interface Nats {
  readonly client: NatsClient;
  readonly requests: Requests;
  readonly payloadBytesMax: number;
  readonly domain: string | undefined;
  /** Whether a reconnect could reach another server. */
  readonly hasOtherServers: boolean;
  /** When it last connected, by the monotonic clock. */
  readonly upSinceMs: () => number;
}

/** Of the server that we talk to. A lone leaf node reports a cluster too, named after itself. */
export function isClustered({ info }: NatsClient): boolean {
  return info.cluster !== undefined && info.cluster !== info.server_name;
}

type Purpose = Pick<DialOptions, "name" | "pingIntervalMs"> & { readonly logsOutages: boolean };

export async function connectToNats(
  dial: Dial,
  options: NatsOptions,
  purpose: Purpose,
  scope: Scope,
): Promise<Nats> {
  const onUpOrDown = (isUp: boolean): void => {
    if (isUp) upSinceMs = scope.clock.monotonicMs();
    if (!purpose.logsOutages || scope.isOver) return;
    if (isUp) scope.log.info("NATS is reachable again");
    else scope.log.warn("NATS is unreachable; still trying");
  };
  const onDenied = (operation: string, subject: string): void => {
    // We can do without these two. The server removes an idle consumer by itself.
    if (subject.includes(".API.CONSUMER.DELETE.") || subject.endsWith(CAPACITY_PROBE)) {
      return requests.deny(subject);
    }
    const advice = "allow it in our user's permissions";
    scope.fail(new StartupError(`NATS does not let us ${operation} to ${subject}: ${advice}.`));
  };
  const client = await keepDialling(dial, { ...options, ...purpose, onUpOrDown, onDenied }, scope);
  const requests = new Requests(client, scope);
  let upSinceMs = scope.clock.monotonicMs();
  scope.signal.throwIfAborted();

  const { version, max_payload } = client.info;
  if (!isNatsNewEnough(version)) {
    throw new StartupError(
      `NATS ${version} is too old: Dunlin needs ${NATS_VERSION_MIN} or newer.`,
    );
  }
  return {
    client,
    requests,
    payloadBytesMax: max_payload,
    domain: options.natsDomain,
    hasOtherServers: options.natsUrls.length > 1 || isClustered(client),
    upSinceMs: () => upSinceMs,
  };
}

async function keepDialling(
  dial: Dial,
  options: DialOptions & Purpose,
  scope: Scope,
): Promise<NatsClient> {
  const servers = serverUrls(options).map((url) => url.host);
  const grace = new GracePeriod(scope.clock);
  for (let attempt = 0; ; attempt++) {
    try {
      return await dial(options, scope);
    } catch (error) {
      if (error instanceof StartupError) throw error;
      const setupError = setupErrorInDialling(error as Error);
      if (grace.hasRunOut(setupError)) throw setupError;
      if (options.logsOutages && attempt % 40 === 0) {
        scope.log.warn({ servers, cause: String(error) }, "NATS is unreachable; still trying");
      }
      await scope.sleep(RETRY_MS);
    }
  }
}

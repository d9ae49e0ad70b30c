// The adapter for the NATS library, which owns the socket and its timers.
import * as nats from "@nats-io/transport-node";
import { StartupError } from "@dunlin/runtime";
import type { Dial, NatsHeaders, NatsMessage } from "./client.ts";
import { credentials, tlsOptions } from "./credentials.ts";
import { serverUrls } from "./options.ts";

export const dialNats: Dial = async (options, scope) => {
  const urls = serverUrls(options);
  const connection = await nats
    .connect({
      servers: urls.map((url) => url.host),
      name: options.name,
      ...credentials(urls, options),
      tls: tlsOptions(urls, options),
      timeout: 2000,
      maxReconnectAttempts: -1,
      reconnectTimeWait: 250,
      ignoreAuthErrorAbort: true,
      pingInterval: options.pingIntervalMs,
      maxPingOut: 2,
      noAsyncTraces: true,
    })
    .catch((error: unknown) => {
      if (!(error instanceof nats.AuthorizationError)) throw error;
      throw new StartupError(
        "NATS refused our credentials: check nats-url, and nats-token, nats-user or nats-creds.",
      );
    });
  if (scope.isOver) void connection.close();
  scope.onEnd(() => void connection.close());

  let isUp = true;
  let info = connection.info!;
  async function followStatus(): Promise<void> {
    for await (const status of connection.status()) {
      if (status.type === "error" && status.error instanceof nats.PermissionViolationError) {
        const { operation, subject } = status.error;
        options.onDenied(operation === "publish" ? "publish" : "subscribe", subject);
      } else if (status.type === "disconnect" || status.type === "reconnect") {
        options.onUpOrDown((isUp = status.type === "reconnect"));
      }
    }
    scope.end();
  }
  scope.spawn(followStatus());

  return {
    get info() {
      return (info = connection.info ?? info);
    },
    get isUp() {
      return isUp;
    },
    publish: (subject, data, reply, headers) =>
      connection.publish(subject, data, { reply, headers: headers && toLibrary(headers) }),
    subscribe: (subject, onMessage) => {
      // The only error is a denial, which the status reports too.
      const subscription = connection.subscribe(subject, {
        callback: (error, message) => void (error ?? onMessage(fromLibrary(message))),
      });
      return () => subscription.unsubscribe();
    },
    // It fails only on a connection that is closed for good.
    reconnect: () => void connection.reconnect().catch(() => {}),
  };
};

function toLibrary(fields: NatsHeaders): nats.MsgHdrs {
  const headers = nats.headers();
  for (const name in fields) headers.set(name, fields[name]!);
  return headers;
}

function fromLibrary({ subject, reply, data, headers }: nats.Msg): NatsMessage {
  return {
    subject,
    reply,
    data: Buffer.from(data.buffer, data.byteOffset, data.length),
    headers: headers && Object.fromEntries(headers.keys().map((name) => [name, headers.get(name)])),
    status: headers?.code ? headers : undefined,
  };
}

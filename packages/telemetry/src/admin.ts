import { createServer, type RequestListener } from "node:http";
import { createServer as createSecureServer, Server as SecureServer } from "node:https";
import type { Socket } from "node:net";
import type { SecureContextOptions } from "node:tls";
import type { HttpBindings } from "@hono/node-server";
import { Hono } from "hono";
import { methodNotAllowed } from "hono/method-not-allowed";
import type { Listen } from "@dunlin/runtime";
import type { Logger } from "./logger.ts";

/** A query may hold a topic and a client id of 64 KiB each, which percent-encoding triples. */
const HEADER_BYTES_MAX = 512 * 1024;
const CONNECTIONS_MAX = 512;
const HANDSHAKE_MS_MAX = 10_000;

/** Routes of the admin port. Their `context.env` holds Node's own request and response. */
export class Routes extends Hono<{ Bindings: HttpBindings }> {}

export interface Health {
  readonly isReady: boolean;
  /** Both probes give these, a line each, after their verdict. */
  readonly problems: readonly string[];
}

export interface AdminOptions {
  readonly listen: Listen;
  readonly host: string;
  readonly port: number;
  /** With it, the port speaks only TLS. */
  readonly tls?: SecureContextOptions | undefined;
  readonly log: Logger;
  readonly health: () => Health | Promise<Health>;
  /** Served beside the probes. */
  readonly routes: readonly Routes[];
}

export interface Admin {
  readonly port: number;
  /** For the connections that follow, on a port that has TLS. */
  renewTls(tls: SecureContextOptions): void;
  stop(): Promise<void>;
}

export async function startAdmin(options: AdminOptions): Promise<Admin> {
  const { listen, host, tls, log, health } = options;
  const app = new Routes();
  app.use(methodNotAllowed({ app }));
  const report = (verdict: string, { problems }: Health): string =>
    [verdict, ...problems, ""].join("\n");
  // Liveness ignores NATS: restarting this process would not bring NATS back.
  app.get("/healthz", async ({ text }) => text(report("ok", await health())));
  app.get("/readyz", async ({ text }) => {
    const now = await health();
    return now.isReady ? text(report("ready", now)) : text(report("not ready", now), 503);
  });
  for (const routes of options.routes) app.route("/", routes);
  app.notFound((context) => context.text("not found\n", 404));
  app.onError((err, context) => {
    log.error({ err, path: context.req.path }, "an admin request failed");
    return context.text("internal error\n", 500);
  });

  // Imported here, so that commands which serve nothing do not pay to load it.
  const { getRequestListener } = await import("@hono/node-server");
  const answer = getRequestListener(app.fetch, {
    // For health checks in HTTP/1.0, which send no Host.
    hostname: "localhost",
    // Or it would replace the Request and Response that `fetch` uses elsewhere in the process.
    overrideGlobalObjects: false,
    // Or a client that is still sending a refused body would be cut off before it read why.
    autoCleanupIncoming: false,
  });
  const onRequest: RequestListener = (request, response) => {
    response.setHeader("cache-control", "no-store").setHeader("x-content-type-options", "nosniff");
    void answer(request, response);
  };
  const limits = { maxHeaderSize: HEADER_BYTES_MAX, handshakeTimeout: HANDSHAKE_MS_MAX };
  const server = tls
    ? createSecureServer({ ...limits, ...tls }, onRequest)
    : createServer(limits, onRequest);
  // `closeAllConnections` does not know of those that are still in their handshake.
  const sockets = new Set<Socket>();
  server.on("connection", (socket: Socket) => {
    // The server's own `maxConnections` does not see those that a worker is handed.
    if (sockets.size >= CONNECTIONS_MAX) socket.destroy();
    else sockets.add(socket.once("close", () => sockets.delete(socket)));
  });
  const port = await listen(server, host, options.port, "admin-port");
  server.on("error", (err) => log.warn({ err }, "the admin port could not accept a connection"));

  return {
    port,
    renewTls(renewed) {
      if (server instanceof SecureServer) server.setSecureContext(renewed);
    },
    stop: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        for (const socket of sockets) socket.destroy();
      }),
  };
}

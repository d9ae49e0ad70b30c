import { createServer, type IncomingMessage } from "node:http";
import { pipeline, Readable } from "node:stream";
import { listen } from "@dunlin/runtime";
import type { Logger } from "./logger.ts";

/** A query may hold a topic and a client id of 64 KiB each, which percent-encoding triples. */
const HEADER_BYTES_MAX = 512 * 1024;
const CONNECTIONS_MAX = 512;

export interface Reply {
  readonly status: number;
  /** A stream is destroyed when its reader goes away. */
  readonly body: string | Buffer | Readable;
  readonly headers?: Readonly<Record<string, string>>;
}

type Handler = (request: IncomingMessage) => Reply | Promise<Reply>;

/** Handlers by path, then by method. GET also answers HEAD. */
export type Routes = Readonly<Record<`/${string}`, Readonly<Record<string, Handler>>>>;

export interface AdminOptions {
  readonly host: string;
  readonly port: number;
  readonly log: Logger;
  readonly isReady: () => boolean;
  /** Served beside the probes. */
  readonly routes?: Routes;
}

export interface Admin {
  readonly port: number;
  stop(): Promise<void>;
}

export async function startAdmin(options: AdminOptions): Promise<Admin> {
  const { host, log, isReady } = options;
  const routes: Routes = {
    // Liveness ignores NATS: restarting this process would not bring NATS back.
    "/healthz": { GET: () => ({ status: 200, body: "ok\n" }) },
    "/readyz": {
      GET: () =>
        isReady() ? { status: 200, body: "ready\n" } : { status: 503, body: "not ready\n" },
    },
    ...options.routes,
  };

  const server = createServer({ maxHeaderSize: HEADER_BYTES_MAX }, (request, response) => {
    void answer(routes, request, log).then(({ status, headers, body }) => {
      response.writeHead(status, {
        "content-type": "text/plain; charset=utf-8",
        "cache-control": "no-store",
        "x-content-type-options": "nosniff",
        ...headers,
      });
      if (!(body instanceof Readable)) return void response.end(body);
      if (request.method !== "HEAD" && !response.destroyed)
        return void pipeline(body, response, () => {});
      body.destroy();
      response.end();
    });
  });
  server.maxConnections = CONNECTIONS_MAX;
  const port = await listen(server, host, options.port, "admin-port");
  server.on("error", (err) => log.warn({ err }, "the admin port could not accept a connection"));

  return {
    port,
    stop: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}

async function answer(routes: Routes, request: IncomingMessage, log: Logger): Promise<Reply> {
  const path = request.url?.split("?", 1)[0] as `/${string}`;
  const methods = routes[path];
  if (methods === undefined) return { status: 404, body: "not found\n" };

  const handler = methods[request.method === "HEAD" ? "GET" : (request.method ?? "")];
  if (handler === undefined) {
    const allow = Object.keys(methods).join(", ");
    return { status: 405, headers: { allow }, body: "method not allowed\n" };
  }
  try {
    return await handler(request);
  } catch (err) {
    log.error({ err, path }, "an admin request failed");
    return { status: 500, body: "internal error\n" };
  }
}

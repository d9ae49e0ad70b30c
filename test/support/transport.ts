import { once } from "node:events";
import { connect } from "node:net";
import type { Duplex } from "node:stream";
import { connect as connectTls, type ConnectionOptions } from "node:tls";
import { WebSocket, createWebSocketStream } from "ws";
import { LOOPBACK } from "./ports.ts";

/** Where a broker listens. */
export interface Endpoint {
  readonly port: number;
  readonly httpPort?: number;
}

export interface TransportOptions {
  /** Over WebSocket, each write is one frame. */
  readonly transport?: "tcp" | "ws";
  readonly path?: string;
  readonly origin?: string;
  /** More headers for the WebSocket's request. */
  readonly headers?: Record<string, string>;
  /** With this, the endpoint's ports must be its TLS ones. */
  readonly tls?: Pick<
    ConnectionOptions,
    "ca" | "cert" | "key" | "maxVersion" | "ALPNProtocols" | "servername"
  >;
}

export const webSocketUrl = ({ httpPort }: Endpoint, path = "/mqtt") =>
  `ws://${LOOPBACK}:${httpPort}${path}`;

export async function openTransport(to: Endpoint, options: TransportOptions): Promise<Duplex> {
  const { path, origin, headers, tls } = options;
  if (options.transport !== "ws") {
    const address = { port: to.port, host: LOOPBACK, noDelay: true };
    const socket = tls ? connectTls({ ...address, ...tls }) : connect(address);
    await once(socket, tls ? "secureConnect" : "connect");
    return socket;
  }
  const url = webSocketUrl(to, path).replace("ws:", tls ? "wss:" : "ws:");
  const webSocket = new WebSocket(url, "mqtt", { origin, headers, ...tls });
  await once(webSocket, "open");
  const stream = createWebSocketStream(webSocket);
  return stream.on("end", () => stream.destroy());
}

import { randomUUID } from "node:crypto";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { finished, type Duplex } from "node:stream";
import { HttpError } from "../http-error.ts";
import type { Peer } from "../mqtt/admit.ts";
import type { EdgeLimits } from "../options.ts";
import { HttpPublisher, type HttpPublisherOptions } from "./http-publish.ts";
import type { Intake, Stage } from "./intake.ts";
import { PUBLISH_PATH } from "./publish-request.ts";
import { webPageProblem } from "./web-pages.ts";
import { serveWebSocket, type WebSocketOptions } from "./websocket.ts";

/** Time for a request's body, beyond the time for its headers. */
const BODY_MS_MAX = 60_000;
/** Longer than load balancers keep an idle connection, so that they never reuse a closed one. */
const IDLE_MS_MAX = 75_000;

const EXTRA_HEADERS: Partial<Record<number, Record<string, string>>> = {
  405: { allow: "POST, OPTIONS" },
  429: { "retry-after": "1" },
  503: { "retry-after": "1" },
};

export type HttpOptions = HttpPublisherOptions &
  WebSocketOptions & { readonly limits: Pick<EdgeLimits, "connectTimeoutMs"> };

/** MQTT over WebSocket, and publishing by POST, for sockets that other stages have prepared. */
export class HttpService {
  readonly #server: Server;
  readonly #publisher: HttpPublisher;
  readonly #peers = new WeakMap<Socket, Peer>();

  constructor(
    private readonly options: HttpOptions,
    currentIntake: () => Intake | undefined,
    accept: (stream: Duplex, peer: Peer) => void,
  ) {
    this.#publisher = new HttpPublisher(options, currentIntake);
    const timeouts = {
      headersTimeout: options.limits.connectTimeoutMs,
      requestTimeout: options.limits.connectTimeoutMs + BODY_MS_MAX,
      keepAliveTimeout: IDLE_MS_MAX,
      connectionsCheckingInterval: 1000,
    };
    this.#server = createServer(timeouts, (request, response) => {
      void this.#serve(request, response);
    });
    serveWebSocket(this.#server, options, currentIntake, (stream, socket, fromRequest) => {
      const peer = this.#peers.get(socket)!;
      this.#peers.delete(socket);
      accept(stream, withRequest(peer, fromRequest));
    });
    // This server is handed sockets and never listens, but Node enforces timeouts only from this event.
    this.#server.emit("listening");
  }

  readonly stage: Stage = (socket, peer) => {
    this.#peers.set(socket, peer);
    this.#server.emit("connection", socket);
    socket.resume();
  };

  close(): void {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const peer = this.#peers.get(request.socket)!;
    const traceId = randomUUID();
    try {
      const originProblem = this.#checkRequest(request, response, peer);
      if (request.method === "POST") {
        await this.#publisher.publish(request, withRequest(peer, { originProblem }));
      }
      reply(response, 200, { message: "OK", traceId });
    } catch (error) {
      if (request.readableAborted) return;
      const { log } = this.options;
      const isRefusal = error instanceof HttpError;
      if (!isRefusal) log.error({ err: error, traceId }, "an HTTP request failed");
      const { status, reason, message, facts } = isRefusal
        ? error
        : new HttpError("failed", "it failed");
      // Health checks and scanners ask for other paths all day.
      const level = status === 404 ? "debug" : "info";
      const refused = { address: peer.address, status, cause: message, traceId, ...facts };
      log[level](refused, "an HTTP request was refused");
      reply(response, status, { reason, message, traceId });
    }
  }

  /**
   * Throws unless this is a POST to a topic or its CORS preflight. If the request comes from a web
   * page that must bring a password or token, returns why.
   */
  #checkRequest(
    { url, method, headers }: IncomingMessage,
    response: ServerResponse,
    peer: Peer,
  ): string | undefined {
    const certificateProblem = peer.certificateProblem?.();
    if (certificateProblem !== undefined) {
      response.setHeader("connection", "close");
      throw new HttpError("forbidden", certificateProblem);
    }
    if (!url?.startsWith(PUBLISH_PATH)) {
      throw new HttpError("not-found", "POST to /topics/{topic}, or open a WebSocket");
    }
    const problem = webPageProblem(headers, this.options);
    const mayHaveSecret =
      method === "OPTIONS" ? this.options.checksSecrets : headers.authorization !== undefined;
    if (problem !== undefined && !mayHaveSecret) throw new HttpError("forbidden", problem);
    if (headers.origin !== undefined) {
      response.setHeader("access-control-allow-origin", headers.origin);
      const asked = headers["access-control-request-headers"];
      if (asked !== undefined) response.setHeader("access-control-allow-headers", asked);
    }
    if (method !== "POST" && method !== "OPTIONS") {
      throw new HttpError("method-not-allowed", "publish with POST");
    }
    return problem;
  }
}

/**
 * The socket's peer, with what one request adds. A browser offers its user's certificate whichever
 * page asks, so the certificate is left out if that page's origin is not allowed.
 */
function withRequest(peer: Peer, fromRequest: Partial<Peer>): Peer {
  const { address, isSecure, domain, certificateProblem } = peer;
  const { fingerprint, mustBeRegistered } = peer;
  const { certificate, unverifiedCertificate }: Partial<Peer> =
    fromRequest.originProblem === undefined ? peer : {};
  return {
    address,
    isSecure,
    domain,
    certificate,
    unverifiedCertificate,
    fingerprint,
    mustBeRegistered,
    certificateProblem,
    ...fromRequest,
  };
}

/** Asked for Basic, a browser would ask its user, and then send that password for any page. */
function challengeFor({ headers }: IncomingMessage): string {
  return headers.origin === undefined ? 'Basic realm="dunlin", charset="UTF-8", Bearer' : "Bearer";
}

function reply(response: ServerResponse, status: number, body: object): void {
  const request = response.req;
  const text = `${JSON.stringify(body)}\n`;
  if (status === 401) response.setHeader("www-authenticate", challengeFor(request));
  response.writeHead(status, {
    "content-type": "application/json",
    "content-length": Buffer.byteLength(text),
    "x-content-type-options": "nosniff",
    ...EXTRA_HEADERS[status],
  });
  if (request.complete) return void response.end(text);
  // Closing with a refused body unread would reset the connection, and the answer with it.
  response.write(text);
  finished(request.resume(), () => response.end());
}

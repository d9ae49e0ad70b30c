import type { IncomingMessage, Server } from "node:http";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { createWebSocketStream, WebSocketServer, type WebSocket } from "ws";
import { ProtocolError, ReasonCode } from "@dunlin/protocol";
import type { Logger } from "@dunlin/telemetry";
import type { Transfers } from "../delivery/transfers.ts";
import type { Peer } from "../mqtt/admit.ts";
import type { EdgeLimits } from "../options.ts";
import { budgetFrames } from "./frame-budget.ts";
import type { Intake } from "./intake.ts";
import { PacketFrames } from "./packet-frames.ts";
import { webPageProblem, type WebPagePolicy } from "./web-pages.ts";

const SUBPROTOCOLS = ["mqtt", "mqttv3.1"];
/** A frame may hold several packets, so it may be larger than any one of them. */
const FRAME_SLACK_BYTES = 1024 * 1024;
const READ_BYTES = 64 * 1024;

export interface WebSocketOptions extends WebPagePolicy {
  readonly limits: Pick<EdgeLimits, "packetBytesMax" | "connectBytesMax">;
  readonly log: Logger;
}

/** What the upgrade request adds to the socket's peer. */
type Upgrade = Pick<Peer, "bearerToken" | "onConnect" | "originProblem">;

/** MQTT over WebSocket at any path, as a plain stream: a client may split or join its packets. */
export function serveWebSocket(
  server: Server,
  options: WebSocketOptions,
  currentIntake: () => Intake | undefined,
  accept: (stream: Duplex, socket: Socket, upgrade: Upgrade) => void,
): void {
  const { limits, log } = options;
  const webSockets = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    maxPayload: limits.packetBytesMax + FRAME_SLACK_BYTES,
    handleProtocols: (offered) => SUBPROTOCOLS.find((name) => offered.has(name)) ?? false,
    verifyClient: ({ req: { headers } }, done) => {
      const cause = webPageProblem(headers, options);
      if (cause === undefined || options.checksSecrets) return done(true);
      log.info({ origin: headers.origin, host: headers.host, cause }, "a web page was refused");
      done(false, 403, cause);
    },
  });
  // Inside the handler, this closure would keep each request in memory until its connection ends.
  const currentTransfers = (): Transfers | undefined => currentIntake()?.transfers;
  server.on("upgrade", (request: IncomingMessage, socket: Socket, head: Buffer) => {
    webSockets.handleUpgrade(request, socket, head, (webSocket) => {
      const stream = asStream(webSocket, socket);
      budgetFrames(socket, webSocket, stream, currentTransfers);
      const onConnect = limitUntilConnect(socket, stream, limits.connectBytesMax + READ_BYTES);
      const bearerToken = /^bearer +(.+)$/i.exec(request.headers.authorization ?? "")?.[1];
      const originProblem = webPageProblem(request.headers, options);
      accept(stream, socket, { bearerToken, onConnect, originProblem });
    });
  });
}

function asStream(webSocket: WebSocket, socket: Socket): Duplex {
  // Added before the stream's own listener, so that a text frame ends the stream and is not passed on.
  webSocket.on("message", (_, isBinary) => {
    // [MQTT5-6.0.0-1] [MQTT3-6.0.0-1]
    if (!isBinary)
      stream.destroy(new ProtocolError(ReasonCode.ProtocolError, "a frame is not binary"));
  });
  webSocket.on("error", ({ message }) => {
    stream.destroy(new ProtocolError(ReasonCode.MalformedPacket, message));
  });
  const stream = createWebSocketStream(webSocket, { allowHalfOpen: false });
  const frames = new PacketFrames();
  // With no compression `ws` queues nothing, so its own frames stay in order with these.
  stream._write = (chunk: Buffer, _, done) => {
    if (webSocket.readyState !== webSocket.OPEN) return done(new Error("the WebSocket is closed"));
    const parts = frames.add(chunk);
    const last = parts.pop();
    if (last === undefined) return done();
    socket.cork();
    for (const part of parts) socket.write(part);
    socket.write(last, done);
    socket.uncork();
  };
  return stream;
}

/** `ws` buffers a whole frame before we see it, which would get round the limit before CONNECT. */
function limitUntilConnect(socket: Socket, stream: Duplex, bytesMax: number): () => void {
  const check = (): void => {
    if (socket.bytesRead <= bytesMax) return;
    stream.destroy(new ProtocolError(ReasonCode.PacketTooLarge, "too much came before CONNECT"));
  };
  socket.on("data", check);
  return () => socket.off("data", check);
}

import type { Duplex } from "node:stream";
import {
  PacketStream,
  ProtocolError,
  ReasonCode,
  type PacketHandler,
  type StreamLimits,
} from "@dunlin/protocol";
import type { Logger } from "@dunlin/telemetry";
import type { Peer } from "../mqtt/admit.ts";
import type { EdgeLimits } from "../options.ts";

/** Less than most client libraries wait for CONNACK. */
const WAIT_MS_MAX = 3000;

export type WaitingLimits = StreamLimits &
  Pick<EdgeLimits, "pendingConnectsMax" | "connectTimeoutMs">;

interface Waiting {
  readonly peer: Peer;
  readonly timer: NodeJS.Timeout;
}

/**
 * Holds clients, unread, while the edge is joining the cluster. One that has waited too long, or is
 * past `max-pending-connects`, gets "server unavailable".
 */
export class WaitingClients {
  readonly #waiting = new Map<Duplex, Waiting>();

  constructor(
    private readonly limits: WaitingLimits,
    private readonly log: Logger,
  ) {}

  add(socket: Duplex, peer: Peer): void {
    // "close" follows any error.
    socket.on("error", ignore);
    if (this.#waiting.size >= this.limits.pendingConnectsMax) return this.#refuse(socket, peer);
    const timer = setTimeout(() => {
      this.#waiting.delete(socket);
      this.#refuse(socket, peer);
    }, WAIT_MS_MAX).unref();
    this.#waiting.set(socket.pause(), { peer, timer });
  }

  /** Hands over all who are waiting, in order of arrival. */
  release(accept: (socket: Duplex, peer: Peer) => void): void {
    const all = [...this.#waiting];
    this.#waiting.clear();
    for (const [socket, { peer, timer }] of all) {
      clearTimeout(timer);
      if (!socket.destroyed) accept(socket, peer);
    }
  }

  refuseAll(): void {
    this.release((socket, peer) => this.#refuse(socket, peer));
  }

  /** CONNACK's form depends on the protocol version, so CONNECT must be read first. */
  #refuse(socket: Duplex, { address }: Peer): void {
    if (socket.destroyed) return;
    const deadline = setTimeout(() => socket.destroy(), this.limits.connectTimeoutMs).unref();
    const onConnect = (): never => {
      throw new ProtocolError(ReasonCode.ServerUnavailable, "this edge is not in the cluster yet");
    };
    // No other packet is handed over before CONNECT is accepted.
    const stream = new PacketStream(this.limits, { onConnect } as unknown as PacketHandler);
    const onData = (chunk: Buffer): void => {
      try {
        stream.receive(chunk, Date.now());
      } catch (error) {
        socket.off("data", onData);
        if (!(error instanceof ProtocolError)) return void socket.destroy();
        const facts = { clientId: stream.clientId, address, cause: error.message };
        this.log.debug(facts, "connection ended");
        socket.end(stream.refusal(error));
      }
    };
    socket
      .on("data", onData)
      .once("close", () => clearTimeout(deadline))
      .resume();
  }
}

function ignore(): void {}

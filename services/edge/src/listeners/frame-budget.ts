import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { WebSocket } from "ws";
import { ProtocolError, ReasonCode } from "@dunlin/protocol";
import type { Transfer, Transfers } from "../delivery/transfers.ts";

/** Two bytes and a mask, since a ping or pong is always short. */
const CONTROL_HEADER_BYTES = 6;

/**
 * Counts a WebSocket's unread bytes against the edge's memory budget: a message half received, and
 * whole ones that wait in `stream` while it is paused. `ws` does not say how much it has buffered, so
 * we add up the socket's reads since the last message ended.
 */
export function budgetFrames(
  socket: Socket,
  webSocket: WebSocket,
  stream: Duplex,
  currentTransfers: () => Transfers | undefined,
): void {
  /** Unset while the client waits for the edge to join the cluster. */
  let transfers: Transfers | undefined;
  let partialBytes = 0;
  let hasEndedMessage = false;
  const transfer: Transfer = {
    // Sends no DISCONNECT, since `ws` would go on buffering while we waited for the client to read it.
    giveUp: () => {
      const cause = "the edge is out of queue memory, and this WebSocket has stalled";
      // Empty the buffer: destroy() does not, and a timer may keep the stream in memory.
      stream.removeAllListeners("data");
      while (stream.read() !== null);
      stream.destroy(new ProtocolError(ReasonCode.QuotaExceeded, cause));
    },
  };
  const count = (): void => {
    transfers ??= currentTransfers();
    if (!stream.destroyed) transfers?.hold(transfer, partialBytes + stream.readableLength);
  };
  const discount = ({ length }: Buffer): void => {
    partialBytes -= CONTROL_HEADER_BYTES + length;
  };

  webSocket.on("ping", discount).on("pong", discount);
  webSocket.prependListener("message", () => {
    partialBytes = 0;
    hasEndedMessage = true;
  });
  // `ws` listened first, so it has already dealt with this chunk.
  socket.on("data", ({ length }: Buffer) => {
    partialBytes = hasEndedMessage ? 0 : Math.max(partialBytes + length, 0);
    hasEndedMessage = false;
    count();
  });
  // Recount before the MQTT connection takes the bytes and counts them too.
  stream.prependListener("data", count);
  stream.once("close", () => transfers?.release(transfer));
}

import type { Logger } from "@dunlin/telemetry";
import type { Stage } from "./intake.ts";
import { parseProxyHeader } from "./proxy-header.ts";

/** Takes the client's address from the PROXY header that must open each connection. */
export function proxyStage(timeoutMs: number, log: Logger, next: Stage): Stage {
  return (socket, peer) => {
    let received = Buffer.alloc(0);
    const deadline = setTimeout(() => socket.destroy(), timeoutMs).unref();
    const stopWaiting = (): void => clearTimeout(deadline);

    const onData = (chunk: Buffer): void => {
      received = Buffer.concat([received, chunk]);
      const header = parseProxyHeader(received);
      if (header === "incomplete") return;
      if (header === "invalid") {
        log.info(peer, "a connection was refused: it did not start with a PROXY header");
        return void socket.destroy();
      }
      stopWaiting();
      socket.pause().off("data", onData).off("close", stopWaiting);
      socket.unshift(received.subarray(header.size));
      next(socket, { address: header.address ?? peer.address });
    };
    socket.on("data", onData).on("close", stopWaiting).on("error", ignore);
  };
}

/** A health check often ends in a reset, and "close" follows any error. */
function ignore(): void {}

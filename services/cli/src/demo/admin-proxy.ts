import { createServer, type IncomingHttpHeaders, request as forward } from "node:http";
import { pipeline } from "node:stream";
import { deferred, isLoopback, listen } from "@dunlin/runtime";
import type { Lifecycle } from "../lifecycle.ts";

export interface AdminProxy {
  readonly port: number;
  /** Until it has an edge's admin port, requests wait. */
  readonly leadTo: (edgePort: number) => void;
}

/** The demo's admin port. An edge with a device registry always wants a token, so this adds one. */
export async function startAdminProxy(
  port: number,
  token: string,
  lifecycle: Pick<Lifecycle, "onStop">,
): Promise<AdminProxy> {
  const host = "127.0.0.1";
  const edgePort = deferred<number>();
  const server = createServer((request, response) => {
    const { method, url: path } = request;
    const headers = { ...request.headers };
    if (mayBorrowToken(headers)) headers.authorization = `Bearer ${token}`;
    void edgePort.promise.then((port) => {
      const onward = forward(
        { host, port, method, path, headers, agent: false, setHost: false },
        (answer) => {
          response.writeHead(answer.statusCode!, answer.headers);
          pipeline(answer, response, () => {});
        },
      );
      onward.on("error", () => response.destroy());
      request.pipe(onward);
    });
  });
  lifecycle.onStop(() => Promise.resolve(server.close().closeAllConnections()));
  return { port: await listen(server, host, port, "admin-port"), leadTo: edgePort.resolve };
}

/**
 * Any page in the user's browser can reach loopback: directly, or by rebinding its own name. An edge
 * trusts whoever has a token, so no such page may be lent one.
 */
function mayBorrowToken({ host = "", origin }: IncomingHttpHeaders): boolean {
  const name = URL.parse(`http://${host}`)?.hostname ?? "";
  return isLoopback(name) && (origin === undefined || origin === `http://${host}`);
}

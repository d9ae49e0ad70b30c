import { once } from "node:events";
import * as http from "node:http";
import * as https from "node:https";
import { text } from "node:stream/consumers";
import { freePort, LOOPBACK } from "../support/ports.ts";

export interface Posted {
  readonly url: string;
  readonly headers: Record<string, string>;
  readonly body: string;
  readonly messages: { id: string; payload: string; clientId: string; topic: string }[];
}

/** A webhook's receiver, which keeps its port over `stop` and `start`. */
export async function startEndpoint(tls?: https.ServerOptions) {
  const port = await freePort();
  const listener: http.RequestListener = async (request, response) => {
    const body = await text(request).catch(() => undefined);
    if (body === undefined) return;
    const headers = request.headers as Record<string, string>;
    const posted = { url: request.url!, headers, body, messages: JSON.parse(body).messages };
    endpoint.requests.push(posted);
    const status = endpoint.answer(posted, response);
    if (status === undefined) return;
    if (status < 300) endpoint.taken.push(...posted.messages);
    response.writeHead(status).end();
  };
  const server = tls ? https.createServer(tls, listener) : http.createServer(listener);
  const endpoint = {
    url: `http${tls ? "s" : ""}://${LOOPBACK}:${port}/mqtt`,
    requests: [] as Posted[],
    taken: [] as Posted["messages"],
    /** Gives the status, or undefined to leave the answer to the function. */
    answer: (() => 204) as (posted: Posted, response: http.ServerResponse) => number | undefined,
    start: () => once(server.listen(port, LOOPBACK), "listening"),
    stop() {
      server.close();
      server.closeAllConnections();
    },
  };
  await endpoint.start();
  return endpoint;
}

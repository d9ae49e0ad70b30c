// The far sides of the demo's two connectors: one that works, and one that is mostly in trouble.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { listen } from "@dunlin/runtime";
import type { Lifecycle } from "../lifecycle.ts";

/** So many alarms are refused before the first outage, so that some are set aside from the start. */
export const FIRST_REFUSALS = 3;
const ALARM_CHARACTERS_MAX = 256;
const OUTAGE_MS = 45_000;
const CYCLE_MS = 60_000;

/** Resolves with the contents of a connectors file, which leads only to this server on loopback. */
export async function startWebhooks(lifecycle: Pick<Lifecycle, "onStop">): Promise<object> {
  const tickets = ticketDesk();
  const server = createServer((request, response) => {
    text(request)
      .then((body) => response.writeHead(request.url === "/tickets" ? tickets(body) : 204).end())
      .catch(() => response.destroy());
  });
  lifecycle.onStop(() => Promise.resolve(server.close().closeAllConnections()));
  const origin = `http://127.0.0.1:${await listen(server, "127.0.0.1", 0, "port")}`;
  return {
    historian: { type: "webhook", url: `${origin}/historian`, out: ["farm/+/+/power"] },
    tickets: { type: "webhook", url: `${origin}/tickets`, out: ["farm/+/+/alarm"] },
  };
}

/** Gives the status for a request. It refuses a long alarm for good, and is away for most of each minute. */
function ticketDesk(): (body: string) => number {
  let refusedCount = 0;
  let firstOutageAtMs: number | undefined;
  return (body) => {
    if (firstOutageAtMs !== undefined && (Date.now() - firstOutageAtMs) % CYCLE_MS < OUTAGE_MS)
      return 503;
    const { messages } = JSON.parse(body) as { messages: { payload: string }[] };
    if (messages.every(({ payload }) => payload.length <= ALARM_CHARACTERS_MAX)) return 204;
    // A refused batch is halved, and only a message that stands alone is set aside.
    if (messages.length === 1 && ++refusedCount === FIRST_REFUSALS) firstOutageAtMs = Date.now();
    return 413;
  };
}

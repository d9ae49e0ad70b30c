import { pipeline } from "node:stream";
import type { HttpBindings } from "@hono/node-server";
import type { Context } from "hono";
import {
  API_PATH,
  endpoints,
  Refusal,
  STREAM_TYPE,
  type Endpoint,
  type EndpointName,
} from "@dunlin/admin";
import { Routes, type Logger } from "@dunlin/telemetry";
import { HttpError } from "../../http-error.ts";
import type { Operations } from "../operations.ts";
import { Feed } from "./feed.ts";
import { guard, type Exposure } from "./guard.ts";
import { openApiDocument } from "./openapi.ts";
import { readRequest } from "./read-request.ts";

const REQUESTS_MAX = 64;
const STREAMS_MAX = 16;
/** Longer than a default lease, after which an edge that hangs is no longer waited for. */
const ANSWER_MS_MAX = 30_000;
/** A body may hold this much, and one message of the largest size. */
const BATCH_BYTES = 4 * 1024 * 1024;

const REASONS = {
  invalid: "bad-request",
  missing: "not-found",
  "too-large": "too-large",
  unavailable: "unavailable",
} as const satisfies Record<Refusal["kind"], HttpError["reason"]>;

export interface ApiOptions extends Exposure {
  /** The release that is running. */
  readonly version: string;
  readonly packetBytesMax: number;
  readonly log: Logger;
  /** Undefined while this edge is not in the cluster. */
  readonly operations: () => Operations | undefined;
}

type Exchange = Context<{ Bindings: HttpBindings }>;
type AnyHandler = (request: unknown, feed?: Feed) => Promise<unknown>;

/** Serves the table of endpoints. */
export class Api {
  private requestCount = 0;
  private streamCount = 0;

  constructor(private readonly options: ApiOptions) {}

  routes(): Routes {
    const { options } = this;
    const routes = new Routes().onError((error, context) => this.refuse(error, context));
    const add = (
      method: string,
      path: string,
      answer: (context: Exchange) => Response | Promise<Response>,
    ): void => {
      routes.on(method, API_PATH + path, (context) => {
        guard(options, context.env.incoming.headers, context.env.incoming.socket);
        return answer(context);
      });
    };
    add("GET", "/openapi.json", (context) => context.json(openApiDocument(options.version)));
    for (const [name, endpoint] of Object.entries<Endpoint>(endpoints)) {
      add(endpoint.method, endpoint.path, (context) => this.answer(name as EndpointName, context));
    }
    return routes;
  }

  private async answer(name: EndpointName, context: Exchange): Promise<Response> {
    const endpoint: Endpoint = endpoints[name];
    const operations = this.options.operations();
    if (operations === undefined || operations.signal.aborted) throw notInCluster();
    const { signal } = operations;
    const handler = operations.handlers[name] as AnyHandler;
    // JSON's escapes can double a payload.
    const bytesMax = BATCH_BYTES + 2 * this.options.packetBytesMax;
    // Reading the body is part of the bounded work, so that few bodies are held at once.
    const handle = async (feed?: Feed): Promise<unknown> =>
      handler(await readRequest(endpoint, context.env.incoming, bytesMax), feed);
    if (!endpoint.isStream) return context.json((await this.bounded(signal, handle)) as object);

    if (this.streamCount >= STREAMS_MAX) {
      throw new HttpError("busy", `This edge is already serving ${STREAMS_MAX} live streams.`);
    }
    const feed = new Feed(signal);
    this.streamCount++;
    feed.onClose(() => this.streamCount--);
    try {
      await this.bounded(signal, async () => feed.onClose((await handle(feed)) as () => void));
    } catch (error) {
      feed.destroy();
      throw error;
    }
    feed.open();
    return sendFeed(feed, context.env);
  }

  /** Work that has timed out is counted until it ends, so that an outage cannot pile it up. */
  private bounded<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    if (this.requestCount >= REQUESTS_MAX) {
      throw new HttpError("busy", `This edge is already working on ${REQUESTS_MAX} requests.`);
    }
    const started = work();
    this.requestCount++;
    let onAbort: () => void;
    const aborted = new Promise<never>((_, reject) => {
      signal.addEventListener("abort", (onAbort = () => reject(notInCluster())));
    });
    return new Promise((resolve, reject) => {
      const late = "The cluster did not answer in time; what was asked may still happen.";
      const timer = setTimeout(() => reject(new HttpError("timed-out", late)), ANSWER_MS_MAX);
      void Promise.race([aborted, started])
        .then(resolve, reject)
        .finally(() => {
          clearTimeout(timer);
          signal.removeEventListener("abort", onAbort);
          this.requestCount--;
        });
    });
  }

  private refuse(thrown: Error, context: Exchange): Response {
    const err =
      thrown instanceof Refusal ? new HttpError(REASONS[thrown.kind], thrown.message) : thrown;
    if (err instanceof HttpError) {
      if (err.reason === "unauthenticated") context.header("www-authenticate", "Bearer");
      return context.json({ error: err.message }, err.status);
    }
    this.options.log.error({ err }, "an admin request failed");
    return context.json({ error: "The request failed: the edge's log says why." }, 500);
  }
}

/** Written to Node's response, since a web stream would add a queue beyond the feed's bounded one. */
async function sendFeed(feed: Feed, { incoming, outgoing }: HttpBindings): Promise<Response> {
  outgoing.writeHead(200, { "content-type": STREAM_TYPE, "x-accel-buffering": "no" });
  if (incoming.method === "HEAD" || outgoing.destroyed) {
    feed.destroy();
    outgoing.end();
  } else {
    pipeline(feed, outgoing, () => {});
  }
  // Imported here, since it builds a Response, and so makes every command load Node's `fetch`.
  return (await import("@hono/node-server/utils/response")).RESPONSE_ALREADY_SENT;
}

function notInCluster(): HttpError {
  return new HttpError("unavailable", "This edge is not in the cluster at the moment.");
}

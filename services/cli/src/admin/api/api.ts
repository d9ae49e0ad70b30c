import type { IncomingMessage } from "node:http";
import { API_PATH, endpoints, Refusal, type Endpoint, type EndpointName } from "@dunlin/admin";
import type { Operations } from "@dunlin/edge";
import type { Logger, Reply, Routes } from "@dunlin/telemetry";
import { Feed } from "./feed.ts";
import { guard, type Exposure } from "./guard.ts";
import { handlers } from "./handlers.ts";
import { HttpError } from "./http-error.ts";
import { JSON_TYPE, openApiDocument, STREAM_TYPE } from "./openapi.ts";
import { readRequest } from "./read-request.ts";

const REQUESTS_MAX = 64;
const STREAMS_MAX = 16;
/** Longer than a default lease, after which an edge that hangs is no longer waited for. */
const ANSWER_MS_MAX = 30_000;

const STATUSES: Record<Refusal["kind"], number> = {
  invalid: 400,
  missing: 404,
  "too-large": 413,
  unavailable: 503,
};

export interface ApiOptions extends Exposure {
  readonly bodyBytesMax: number;
  readonly log: Logger;
  /** Undefined while this edge is not in the cluster. */
  readonly operations: () => Operations | undefined;
}

type AnyHandler = (operations: Operations, request: unknown, feed?: Feed) => Promise<unknown>;

/** Serves the table of endpoints. */
export class Api {
  private requestCount = 0;
  private streamCount = 0;

  constructor(private readonly options: ApiOptions) {}

  routes(): Routes {
    const routes: Record<string, Record<string, (request: IncomingMessage) => Promise<Reply>>> = {};
    const add = (
      method: string,
      path: string,
      answer: (request: IncomingMessage) => Reply | Promise<Reply>,
    ): void => {
      (routes[API_PATH + path] ??= {})[method] = async (request) => {
        try {
          guard(this.options, request.headers, request.socket);
          return await answer(request);
        } catch (error) {
          return this.replyTo(error);
        }
      };
    };
    add("GET", "/openapi.json", () => json(200, openApiDocument()));
    for (const [name, endpoint] of Object.entries<Endpoint>(endpoints)) {
      const handler = handlers[name as EndpointName] as AnyHandler;
      add(endpoint.method, endpoint.path, (request) => this.answer(endpoint, handler, request));
    }
    return routes;
  }

  private async answer(
    endpoint: Endpoint,
    handler: AnyHandler,
    request: IncomingMessage,
  ): Promise<Reply> {
    const operations = this.options.operations();
    if (operations === undefined || operations.signal.aborted) throw notInCluster();
    // A body is read within its request's place, so that bodies are bounded too.
    const handle = async (feed?: Feed): Promise<unknown> =>
      handler(operations, await readRequest(endpoint, request, this.options.bodyBytesMax), feed);
    if (!endpoint.isStream) return json(200, await this.bounded(operations.signal, handle));

    if (this.streamCount >= STREAMS_MAX) {
      throw new HttpError(429, `This edge is already serving ${STREAMS_MAX} live streams.`);
    }
    const feed = new Feed(operations.signal);
    this.streamCount++;
    feed.onClose(() => this.streamCount--);
    try {
      await this.bounded(operations.signal, async () =>
        feed.onClose((await handle(feed)) as () => void),
      );
    } catch (error) {
      feed.destroy();
      throw error;
    }
    feed.open();
    return {
      status: 200,
      headers: { "content-type": STREAM_TYPE, "x-accel-buffering": "no" },
      body: feed,
    };
  }

  /** Work that outlasts its caller's patience keeps its place, so an outage cannot pile it up. */
  private bounded<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    if (this.requestCount >= REQUESTS_MAX) {
      throw new HttpError(429, `This edge is already working on ${REQUESTS_MAX} requests.`);
    }
    const started = work();
    this.requestCount++;
    let onAbort: () => void;
    const aborted = new Promise<never>((_, reject) => {
      signal.addEventListener("abort", (onAbort = () => reject(notInCluster())));
    });
    return new Promise((resolve, reject) => {
      const late = "The cluster did not answer in time; what was asked may still happen.";
      const timer = setTimeout(() => reject(new HttpError(504, late)), ANSWER_MS_MAX);
      void Promise.race([aborted, started])
        .then(resolve, reject)
        .finally(() => {
          clearTimeout(timer);
          signal.removeEventListener("abort", onAbort);
          this.requestCount--;
        });
    });
  }

  private replyTo(err: unknown): Reply {
    if (err instanceof HttpError) return json(err.status, { error: err.message }, err.headers);
    if (err instanceof Refusal) return json(STATUSES[err.kind], { error: err.message });
    this.options.log.error({ err }, "an admin request failed");
    return json(500, { error: "The request failed: the edge's log says why." });
  }
}

function notInCluster(): HttpError {
  return new HttpError(503, "This edge is not in the cluster at the moment.");
}

function json(status: number, value: unknown, headers?: Record<string, string>): Reply {
  return {
    status,
    headers: { "content-type": JSON_TYPE, ...headers },
    body: JSON.stringify(value),
  };
}

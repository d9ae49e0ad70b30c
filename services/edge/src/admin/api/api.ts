import { pipeline } from "node:stream";
import { isDeepStrictEqual } from "node:util";
import type { HttpBindings } from "@hono/node-server";
import type { Context } from "hono";
import {
  API_PATH,
  endpoints,
  Refusal,
  STREAM_TYPE,
  type Endpoint,
  type EndpointName,
  type Operator,
} from "@dunlin/admin";
import { Routes, type Logger } from "@dunlin/telemetry";
import { HttpError } from "../../http-error.ts";
import type { AuditLog } from "../audit/audit-log.ts";
import type { Operations } from "../operations.ts";
import { Feed } from "./feed.ts";
import { guard, tokenIn, type Exposure } from "./guard.ts";
import { openApiDocument } from "./openapi.ts";
import type { Operators } from "./operators.ts";
import { withoutPayloads } from "./payloads.ts";
import { checkRole, checkTenant, withinTenant } from "./permissions.ts";
import { parseRequest, readBody, readQuery } from "./read-request.ts";
import { Slots } from "./slots.ts";
import { Visit } from "./visit.ts";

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
  readonly operators: Operators;
  readonly audit: AuditLog;
  /** The release that is running. */
  readonly version: string;
  readonly packetBytesMax: number;
  readonly log: Logger;
  /** Undefined while this edge is not in the cluster. */
  readonly operations: () => Operations | undefined;
}

type Exchange = Context<{ Bindings: HttpBindings }>;
type AnyHandler = (request: object, feedOrCaller: Feed | Operator) => Promise<unknown>;

/** Serves the table of endpoints, and holds each request to what its endpoint declares. */
export class Api {
  private readonly requests = new Slots(REQUESTS_MAX, (count) => `working on ${count} requests`);
  private readonly streams = new Slots(STREAMS_MAX, (count) => `serving ${count} live streams`);

  constructor(private readonly options: ApiOptions) {}

  routes(): Routes {
    const { options } = this;
    const routes = new Routes();
    const add = (
      action: string,
      endpoint: Pick<Endpoint, "method" | "path" | "audit" | "isStream">,
      answer: (visit: Visit, context: Exchange) => Response | Promise<Response>,
    ): void => {
      routes.on(endpoint.method, API_PATH + endpoint.path, async (context) => {
        const { incoming } = context.env;
        const visit = new Visit(options.audit, action, endpoint, incoming);
        try {
          visit.operator = guard(options, incoming.headers, incoming.socket);
          return await answer(visit, context);
        } catch (thrown) {
          const error = this.explain(thrown);
          await visit.onFailure(error);
          if (error.reason === "unauthenticated") context.header("www-authenticate", "Bearer");
          return context.json({ error: error.message }, error.status);
        }
      });
    };
    add("openApi", { method: "GET", path: "/openapi.json", audit: "refusals" }, (_, context) =>
      context.json(openApiDocument(options.version)),
    );
    for (const [name, endpoint] of Object.entries<Endpoint>(endpoints))
      add(name, endpoint, (visit, context) => this.answer(name as EndpointName, visit, context));
    return routes;
  }

  private async answer(name: EndpointName, visit: Visit, context: Exchange): Promise<Response> {
    const endpoint: Endpoint = endpoints[name];
    const operator = visit.operator!;
    if (endpoint.method !== "POST") visit.request = readQuery(visit.incoming);
    checkRole(operator, endpoint);
    checkTenant(operator, visit.request);
    const operations = this.options.operations();
    if (operations === undefined || operations.signal.aborted) throw notInCluster();
    const { signal } = operations;
    const handlers = { ...operations.handlers, listAudit: this.options.audit.list };
    // Reading the body is part of the bounded work, so that few bodies are held at once.
    const handle = async (feed?: Feed): Promise<unknown> => {
      const request = await this.read(endpoint, visit);
      visit.hasBegun = true;
      return (handlers[name] as AnyHandler)(request, feed ?? operator);
    };
    const censor = operator.seesPayloads ? undefined : withoutPayloads;
    if (!endpoint.isStream) {
      const answer = await this.bounded(operator, signal, handle);
      await visit.onAnswer(answer);
      return context.json((censor?.(answer) ?? answer) as object);
    }

    const giveBack = this.streams.take(operator.tenant);
    const feed = new Feed(signal, censor);
    feed.onClose(giveBack);
    feed.onClose(this.options.operators.onChange(() => this.isCurrent(visit) || feed.destroy()));
    try {
      const start = async (): Promise<void> => feed.onClose((await handle(feed)) as () => void);
      await this.bounded(operator, signal, start);
    } catch (error) {
      feed.destroy();
      throw error;
    }
    await visit.onAnswer(undefined);
    feed.open();
    return sendFeed(feed, context.env);
  }

  private async read(endpoint: Endpoint, visit: Visit): Promise<object> {
    if (endpoint.method === "POST") {
      // JSON's escapes can double a payload.
      const body = await readBody(visit.incoming, BATCH_BYTES + 2 * this.options.packetBytesMax);
      // What is not an object is refused here, in the schema's words.
      const isObject = typeof body === "object" && body !== null && !Array.isArray(body);
      visit.request = isObject ? body : parseRequest(endpoint, body);
      // A body can be held back for minutes.
      if (!this.isCurrent(visit))
        throw new HttpError("unauthenticated", "The token has been withdrawn or changed.");
    }
    const given = withinTenant(visit.operator!, endpoint, visit.request);
    return (visit.request = parseRequest(endpoint, given));
  }

  /** Whether the request's token still gives just what it gave at the start. */
  private isCurrent({ incoming, operator }: Visit): boolean {
    const { operators } = this.options;
    if (!operators.needToken) return true;
    return isDeepStrictEqual(operators.find(tokenIn(incoming.headers)!), operator);
  }

  /** Work that has timed out is counted until it ends, so that an outage cannot pile it up. */
  private bounded<T>(operator: Operator, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    const giveBack = this.requests.take(operator.tenant);
    const started = work();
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
          giveBack();
        });
    });
  }

  private explain(err: unknown): HttpError {
    if (err instanceof HttpError) return err;
    if (err instanceof Refusal) return new HttpError(REASONS[err.kind], err.message);
    this.options.log.error({ err }, "an admin request failed");
    return new HttpError("failed", "The request failed: the edge's log says why.");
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

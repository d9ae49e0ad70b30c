import type { IncomingMessage } from "node:http";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { describeSystemError } from "@dunlin/access";
import {
  API_PATH,
  endpoints,
  failure,
  JSON_TYPE,
  STREAM_TYPE,
  type EndpointName,
  type Input,
  type ListName,
  type Output,
  type StreamName,
} from "./endpoints/index.ts";
import { sendRequest, type Trust } from "./request.ts";
import type { Page } from "./views/index.ts";

/** The edge itself gives up after 30 s. */
const ANSWER_MS_MAX = 40_000;

export interface Target {
  /** The admin port's URL, with no slash at its end. */
  readonly base: string;
  readonly token: string | undefined;
  readonly trust?: Trust | undefined;
}

/** A call failed. The message is a sentence, which may quote a client's text. */
export class ApiError extends Error {
  override readonly name = "ApiError";

  /** The status is 0 if no whole answer came. */
  constructor(
    readonly status: number,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export class ApiClient {
  constructor(readonly target: Target) {}

  async call<Name extends Exclude<EndpointName, StreamName>>(
    name: Name,
    input: Input<Name>,
  ): Promise<Output<Name>> {
    const response = await this.send(name, input, JSON_TYPE);
    return (await json(response).catch((cause: unknown) => {
      throw new ApiError(0, `The answer from ${this.target.base} was cut short.`, { cause });
    })) as Output<Name>;
  }

  /** Up to `countMax` items, a page at a time. */
  async *pages<Name extends ListName>(
    name: Name,
    input: Input<Name>,
    countMax = Infinity,
  ): AsyncGenerator<Output<Name>> {
    const pageMax = name === "listGroups" ? 100 : 1000;
    let after: string | undefined;
    let left = countMax;
    do {
      const page = await this.call(name, { ...input, after, limit: Math.min(left, pageMax) });
      yield page;
      const { items, next } = page as Page<unknown>;
      left -= items.length;
      after = next;
    } while (after !== undefined && left > 0);
  }

  /** Never ends by itself, so its end is a failure. */
  async *stream<Name extends StreamName>(
    name: Name,
    input: Input<Name>,
  ): AsyncGenerator<Output<Name>> {
    const response = await this.send(name, input, STREAM_TYPE);
    const ended = new ApiError(0, "The edge ended the stream.");
    try {
      for await (const line of createInterface(response)) {
        yield JSON.parse(line) as Output<Name>;
      }
    } catch (cause) {
      ended.cause = cause;
    } finally {
      response.destroy();
    }
    throw ended;
  }

  private async send(
    name: EndpointName,
    input: object,
    expectedType: string,
  ): Promise<IncomingMessage> {
    const { method, path } = endpoints[name];
    const given = Object.entries(input).filter(([, value]) => value !== undefined);
    const query = method === "POST" ? "" : `?${new URLSearchParams(given).toString()}`;
    const { base, token, trust } = this.target;
    const headers = {
      "content-type": JSON_TYPE,
      ...(token && { authorization: `Bearer ${token}` }),
    };
    const response = await sendRequest(
      base + API_PATH + path + query,
      { method, headers, ...trust },
      ANSWER_MS_MAX,
      method === "POST" ? JSON.stringify(input) : undefined,
    ).catch((error: NodeJS.ErrnoException) => {
      throw new ApiError(0, whyUnreachable(base, error));
    });
    const status = response.statusCode!;
    if (status === 200 && response.headers["content-type"] === expectedType) return response;

    const { data } = failure.safeParse(await json(response).catch(() => undefined));
    throw new ApiError(
      status,
      data?.error ?? `${base} is not the admin port of an edge (HTTP ${status}).`,
    );
  }
}

function whyUnreachable(base: string, error: NodeJS.ErrnoException): string {
  const cause = describeSystemError(error);
  if (/certificate/i.test(cause))
    return `Cannot trust ${base} (${cause}): check the name in --url, and --admin-tls-ca.`;
  if (error.code === "EPROTO") return `${base} does not speak TLS: is its URL http://?`;
  const mayWantTls = error.code === "ECONNRESET" && base.startsWith("http:");
  const question = mayWantTls
    ? "does it need https://?"
    : "is Dunlin running, and is that its admin port?";
  return `Cannot reach ${base} (${cause}): ${question}`;
}

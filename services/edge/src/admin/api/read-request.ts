import type { IncomingMessage } from "node:http";
import { firstProblem, JSON_TYPE, type Endpoint } from "@dunlin/admin";
import { HttpError } from "../../http-error.ts";

export function parseRequest(endpoint: Endpoint, given: unknown): object {
  const result = endpoint.request.safeParse(given);
  if (result.success) return result.data;
  throw new HttpError("bad-request", `The request is invalid: ${firstProblem(result.error)}.`);
}

export function readQuery({ url = "" }: IncomingMessage): object {
  return Object.fromEntries(new URL(url, "http://localhost").searchParams);
}

/**
 * Not by hono's middleware: its validator turns invalid UTF-8 into U+FFFD, which would publish a
 * changed payload, and its `bodyLimit` throws on a chunked body unless the global Request is replaced.
 */
export async function readBody(request: IncomingMessage, bytesMax: number): Promise<unknown> {
  if (request.headers["content-type"]?.split(";")[0]!.trim().toLowerCase() !== JSON_TYPE) {
    throw new HttpError("unsupported-type", `The Content-Type must be ${JSON_TYPE}.`);
  }
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of request.iterator({
      destroyOnReturn: false,
    }) as AsyncIterable<Buffer>) {
      if ((bytes += chunk.length) > bytesMax) break;
      chunks.push(chunk);
    }
    if (bytes <= bytesMax) {
      return JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(Buffer.concat(chunks)));
    }
  } catch {
    throw new HttpError("bad-request", "The body is not JSON in UTF-8.");
  }
  request.resume();
  throw new HttpError("too-large", `The body is over ${bytesMax} bytes.`);
}

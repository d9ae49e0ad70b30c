import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { deferred, type Deferred } from "@dunlin/runtime";
import { LOOPBACK } from "../support/ports.ts";

export interface ReceivedSpan {
  readonly traceId: string;
  readonly spanId: string;
  readonly parentSpanId: string;
  readonly name: string;
  readonly isError: boolean;
  readonly durationMs: number;
  /** Those that are text. */
  readonly attributes: Record<string, string>;
  readonly format: "json" | "protobuf";
}

/** Receives OTLP over HTTP. */
export async function startCollector() {
  let stalled: Deferred<void> | undefined;
  const collector = {
    url: "",
    spans: [] as ReceivedSpan[],
    requests: [] as { path: string; body: Buffer }[],
    /** Requests are read, but not answered until `resume`. */
    stall: () => void (stalled = deferred()),
    resume: () => stalled?.resolve(),
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
  const server = createServer(async (request, response) => {
    const body = await buffer(request).catch(() => undefined);
    if (body === undefined) return;
    collector.requests.push({ path: request.url!, body });
    await stalled?.promise;
    const isJson = request.headers["content-type"] === "application/json";
    collector.spans.push(...(isJson ? fromJson(body) : fromProtobuf(body)));
    response.end(isJson ? "{}" : "");
  });
  await once(server.listen(0, LOOPBACK), "listening");
  collector.url = `http://${LOOPBACK}:${(server.address() as AddressInfo).port}`;
  return collector;
}

interface JsonSpan extends Record<
  "traceId" | "spanId" | "name" | "startTimeUnixNano" | "endTimeUnixNano",
  string
> {
  parentSpanId?: string;
  status: { code: number };
  attributes: { key: string; value: { stringValue: string } }[];
}

function fromJson(body: Buffer): ReceivedSpan[] {
  const request: { resourceSpans: { scopeSpans: { spans: JsonSpan[] }[] }[] } = JSON.parse(
    body.toString(),
  );
  return request.resourceSpans
    .flatMap(({ scopeSpans }) => scopeSpans.flatMap(({ spans }) => spans))
    .map((span) => ({
      ...span,
      parentSpanId: span.parentSpanId ?? "",
      isError: span.status.code === 2,
      durationMs: Number(BigInt(span.endTimeUnixNano) - BigInt(span.startTimeUnixNano)) / 1e6,
      attributes: Object.fromEntries(
        span.attributes.map(({ key, value }) => [key, value.stringValue]),
      ),
      format: "json",
    }));
}

// The field numbers are those of OTLP's trace.proto and common.proto.
function fromProtobuf(body: Buffer): ReceivedSpan[] {
  const one = (message: Buffer, number: number) => field(message, number)[0] ?? Buffer.alloc(0);
  return field(body, 1)
    .flatMap((resource) => field(resource, 2))
    .flatMap((scope) => field(scope, 2))
    .map((span) => ({
      traceId: one(span, 1).toString("hex"),
      spanId: one(span, 2).toString("hex"),
      parentSpanId: one(span, 4).toString("hex"),
      name: one(span, 5).toString(),
      isError: one(one(span, 15), 3)[0] === 2,
      durationMs: Number(one(span, 8).readBigUInt64LE() - one(span, 7).readBigUInt64LE()) / 1e6,
      attributes: Object.fromEntries(
        field(span, 9).map((pair) => [one(pair, 1).toString(), one(one(pair, 2), 1).toString()]),
      ),
      format: "protobuf",
    }));
}

/** The bytes of each occurrence of a field. */
function field(message: Buffer, number: number): Buffer[] {
  const found = [];
  let at = 0;
  const varint = () => {
    let value = 0;
    for (let shift = 0; ; shift += 7) {
      value += (message[at]! & 0x7f) * 2 ** shift;
      if (message[at++]! < 0x80) return value;
    }
  };
  while (at < message.length) {
    const tag = varint();
    const size = { 1: () => 8, 2: varint, 5: () => 4 }[tag & 7]?.();
    const start = at;
    if (size === undefined) varint();
    else at += size;
    if (tag >> 3 === number) found.push(message.subarray(start, at));
  }
  return found;
}

import type { Runtime } from "@dunlin/runtime";
import { hashOfText } from "@dunlin/topic";
import type { WebhookConfig } from "../../config/connector.ts";
import { describe } from "../health.ts";
import type { Envelope, Outcome } from "../kind.ts";
import { LanedFarSide } from "../laned-far-side.ts";
import { publisherOf } from "../lanes.ts";
import { refused, retry, TAKEN } from "../outcomes.ts";
import { TopicMap } from "../topic-map.ts";
import { bodyOf, messageJson, webhookHeaders } from "./body.ts";
import { Endpoint } from "./endpoint.ts";

/** These blame the content. Any other failure, such as 401 or 404, is one that an operator can mend. */
const REFUSALS = new Set([400, 413, 422]);
const RETRY_AFTER_MS_MAX = 3_600_000;
const EMPTY_BODY_BYTES = bodyOf([]).length;

interface Encoded {
  readonly envelope: Envelope;
  readonly json: string;
}

export class Webhook extends LanedFarSide {
  readonly #endpoint: Endpoint;
  readonly #topics: TopicMap;

  constructor(
    private readonly config: WebhookConfig,
    runtime: Runtime,
  ) {
    super(runtime, {
      laneOf: (envelope) => (hashOfText(publisherOf(envelope)) >>> 0) % config.requestsMax,
      countMax: config.batchMessagesMax,
    });
    // There is no connection to wait for, so it counts as connected until a request fails.
    this.status.state = "connected";
    this.#endpoint = new Endpoint(config, runtime.clock);
    // The tenant has a field of its own, so it is never a part of the topic.
    this.#topics = new TopicMap({ ...config, tenant: "" });
  }

  close(): Promise<void> {
    this.scope.end();
    this.#endpoint.close();
    return Promise.resolve();
  }

  protected carry(envelopes: readonly Envelope[]): Promise<Outcome[]> {
    return this.#deliver(this.#fill(envelopes));
  }

  /** As many as fit one request. A message that is larger than that goes alone. */
  #fill(envelopes: readonly Envelope[]): Encoded[] {
    const batch: Encoded[] = [];
    let bytes = EMPTY_BODY_BYTES;
    for (const envelope of envelopes) {
      const json = messageJson(envelope, this.#topics.toFar(envelope.tenant, envelope.topic));
      bytes += Buffer.byteLength(json) + 1;
      if (bytes > this.config.batchBytesMax && batch.length > 0) break;
      batch.push({ envelope, json });
    }
    return batch;
  }

  /** A batch that is refused is halved, until the messages to blame stand alone. */
  async #deliver(batch: readonly Encoded[]): Promise<Outcome[]> {
    const outcome = await this.#post(batch);
    if (outcome.kind !== "refused" || batch.length === 1) return batch.map(() => outcome);
    const half = Math.ceil(batch.length / 2);
    const first = await this.#deliver(batch.slice(0, half));
    if (first.at(-1)!.kind === "retry") return first;
    return [...first, ...(await this.#deliver(batch.slice(half)))];
  }

  async #post(batch: readonly Encoded[]): Promise<Outcome> {
    if (this.scope.isOver) return retry("the connector is stopping");
    const { clock } = this.scope;
    const body = bodyOf(batch.map(({ json }) => json));
    const ids = batch.map(({ envelope }) => envelope.id);
    const headers = webhookHeaders(ids, body, this.config.signingKeys, clock.nowMs());
    // A request has one parent. In a batch, each message has its own in the body.
    const traceparent = batch.length === 1 ? batch[0]!.envelope.traceparent : undefined;
    if (traceparent && /^[\da-f-]{55}$/.test(traceparent)) headers.traceparent = traceparent;

    try {
      const { status, retryAfter } = await this.#endpoint.post(body, headers);
      const isTaken = status >= 200 && status < 300;
      const isRedirect = status >= 300 && status < 400;
      const reason = `the endpoint answered ${status}${isRedirect ? ", and no redirect is followed" : ""}`;
      if (!isTaken && !REFUSALS.has(status)) {
        return this.#fail(reason, pauseMsOf(retryAfter, clock.nowMs()));
      }
      this.status.connected();
      return isTaken ? TAKEN : refused(reason);
    } catch (error) {
      return this.#fail(describe(error));
    }
  }

  #fail(reason: string, afterMs?: number): Outcome {
    this.status.failed("down", reason);
    return retry(reason, afterMs);
  }
}

/** `Retry-After` is a number of seconds, or a date. */
function pauseMsOf(retryAfter: string | undefined, nowMs: number): number | undefined {
  if (retryAfter === undefined) return undefined;
  const isSeconds = /^\d+(\.\d+)?$/.test(retryAfter);
  const ms = isSeconds ? Number(retryAfter) * 1000 : Date.parse(retryAfter) - nowMs;
  return ms > 0 ? Math.min(ms, RETRY_AFTER_MS_MAX) : undefined;
}

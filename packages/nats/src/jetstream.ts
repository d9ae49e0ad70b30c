import type { ApiError, StreamInfo } from "@nats-io/jetstream";
import { StoreLoss } from "@dunlin/cluster";
import { Limiter, type Scope } from "@dunlin/runtime";
import { StoreRefusal } from "@dunlin/store";
import { apiPrefix } from "@dunlin/wire";
import type { NatsHeaders } from "./client.ts";
import type { Nats } from "./connect.ts";
import { codes, hasCode, isDiskFull, JetStreamError } from "./errors.ts";
import { GracePeriod, setupErrorIn } from "./setup-errors.ts";

const REQUESTS_MAX = 128;
const BYTES_FOR_EACH_REQUEST = 128 * 1024;
const RETRY_MS_MAX = 500;
const WARNING_INTERVAL_MS = 10_000;

/**
 * A bounded queue of requests to JetStream, each tried until it is answered. The NATS client has no
 * back-pressure. Work that must not wait behind other work gets an instance of its own.
 */
export class JetStream {
  /** Hears of each failed attempt, and since when its request has been tried. */
  onFailure: ((triedSinceMs: number) => void) | undefined;
  /** What the subjects of JetStream's API begin with. */
  readonly api: string;
  private readonly limiter = new Limiter(REQUESTS_MAX);
  private warnedAtMs = -Infinity;

  /** Requests wait while `mayAct` is false, so that a process taken for dead writes nothing. */
  constructor(
    readonly nats: Nats,
    readonly scope: Scope,
    private readonly timeoutMs: number,
    private readonly mayAct: () => boolean = () => true,
  ) {
    this.api = apiPrefix(nats.domain);
  }

  /**
   * Repeats `attempt` until it returns, or throws a StoreRefusal. An error that cannot pass fails
   * the scope, in a sentence that names `stream`. `bytes` is the attempt's traffic.
   */
  async request<T>(stream: string, attempt: () => Promise<T>, bytes = 0): Promise<T> {
    const { scope } = this;
    const triedSinceMs = scope.clock.monotonicMs();
    let grace: GracePeriod | undefined;
    for (let failures = 0; ; failures++) {
      // A retry counts for more: a burst of large replies makes NATS drop us as a slow consumer.
      const weight = 1 + Math.min(failures, 2) * 4 + Math.floor(bytes / BYTES_FOR_EACH_REQUEST);
      try {
        return await this.limiter.run(() => this.whenUp(attempt), weight);
      } catch (error) {
        if (error instanceof StoreRefusal) throw error;
        const setupError = setupErrorIn(error, stream);
        if ((grace ??= new GracePeriod(scope.clock)).hasRunOut(setupError))
          scope.fail(hasCode(error, codes.noStream) ? new StoreLoss(stream) : setupError);
        scope.signal.throwIfAborted();
        this.onFailure?.(triedSinceMs);
        if (failures >= 4) this.warn(error);
        await scope.sleep(Math.min(20 * 2 ** failures, RETRY_MS_MAX));
      }
    }
  }

  /** One attempt, for use within `request`. So are the two below. */
  async ask<Reply>(
    subject: string,
    body: Uint8Array | undefined,
    headers?: NatsHeaders,
  ): Promise<Reply & { error?: ApiError }> {
    const { data } = await this.nats.requests.send(subject, body, this.timeoutMs, headers);
    return JSON.parse(data.toString()) as Reply & { error?: ApiError };
  }

  /** Calls JetStream's API. A harmless error is returned, since a thrown one costs a stack trace. */
  async call<Reply>(
    operation: string,
    request?: object,
    harmlessCodes: readonly number[] = [],
  ): Promise<Reply> {
    const body = request && Buffer.from(JSON.stringify(request));
    const reply = await this.ask<Reply>(`${this.api}.${operation}`, body);
    const { error } = reply;
    if (error && (!harmlessCodes.includes(error.err_code) || isDiskFull(error.description)))
      throw new JetStreamError(error);
    return reply;
  }

  streamInfo(stream: string): Promise<StreamInfo> {
    return this.call(`STREAM.INFO.${stream}`);
  }

  private async whenUp<T>(attempt: () => Promise<T>): Promise<T> {
    this.scope.signal.throwIfAborted();
    // What is sent while reconnecting is dropped, and would cost a whole time-out.
    while (!this.nats.client.isUp || !this.mayAct()) await this.scope.sleep(50);
    return attempt();
  }

  private warn(error: unknown): void {
    const { clock, log } = this.scope;
    if (clock.monotonicMs() - this.warnedAtMs < WARNING_INTERVAL_MS) return;
    this.warnedAtMs = clock.monotonicMs();
    const code = error instanceof JetStreamError ? error.code : undefined;
    log.warn({ cause: String(error), code }, "JetStream is not answering; still trying");
  }
}

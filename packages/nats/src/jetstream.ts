import {
  JetStreamApiError,
  jetstreamManager,
  type ApiError,
  type JetStreamManager,
} from "@nats-io/jetstream";
import type { MsgHdrs } from "@nats-io/transport-node";
import { Limiter, type Scope } from "@dunlin/runtime";
import { StoreRefusal } from "@dunlin/store";
import { warningEvery } from "@dunlin/telemetry";
import { apiPrefix } from "@dunlin/wire";
import type { Nats } from "./connect.ts";
import { obstacleIn, Patience } from "./obstacles.ts";
import { Requests } from "./requests.ts";

const REQUESTS_MAX = 128;
const BYTES_FOR_EACH_REQUEST = 128 * 1024;
const RETRY_MS_MAX = 500;
const COMPLAINT_INTERVAL_MS = 10_000;

/**
 * A bounded lane of requests to JetStream, each tried until it is answered. The NATS client has no
 * back-pressure, and work in one lane never queues behind work in another.
 */
export class JetStream {
  /** Hears of each failed attempt, and since when its request has been tried. */
  onFailure: ((triedSinceMs: number) => void) | undefined;
  /** What the subjects of JetStream's API begin with. */
  readonly api: string;
  private readonly limiter = new Limiter(REQUESTS_MAX);
  private readonly warn: ReturnType<typeof warningEvery>;

  private constructor(
    readonly nats: Nats,
    readonly scope: Scope,
    readonly manager: JetStreamManager,
    private readonly requests: Requests,
    private readonly mayAct: () => boolean,
  ) {
    this.api = apiPrefix(nats.domain);
    this.warn = warningEvery(COMPLAINT_INTERVAL_MS, scope.log);
  }

  /** Requests wait while `mayAct` is false, so that a process taken for dead writes nothing. */
  static async open(
    nats: Nats,
    scope: Scope,
    timeoutMs: number,
    mayAct: () => boolean = () => true,
  ): Promise<JetStream> {
    const { connection } = nats;
    const manager = await jetstreamManager(connection, {
      apiPrefix: apiPrefix(nats.domain),
      timeout: timeoutMs,
      checkAPI: false,
    });
    return new JetStream(nats, scope, manager, new Requests(connection, timeoutMs, scope), mayAct);
  }

  /**
   * Repeats `attempt` until it returns, or throws a StoreRefusal. An error that cannot pass fails
   * the scope, in a sentence that names `stream`. `bytes` is the attempt's traffic.
   */
  async request<T>(stream: string, attempt: () => Promise<T>, bytes = 0): Promise<T> {
    const triedSinceMs = performance.now();
    let patience: Patience | undefined;
    for (let failures = 0; ; failures++) {
      // A retry counts for more: a burst of large replies makes NATS drop us as a slow consumer.
      const weight = 1 + Math.min(failures, 2) * 4 + Math.floor(bytes / BYTES_FOR_EACH_REQUEST);
      try {
        return await this.limiter.run(() => this.whenUp(attempt), weight);
      } catch (error) {
        if (error instanceof StoreRefusal) throw error;
        const obstacle = obstacleIn(error, stream);
        if ((patience ??= new Patience()).isExhaustedBy(obstacle)) this.scope.fail(obstacle);
        this.scope.signal.throwIfAborted();
        this.onFailure?.(triedSinceMs);
        if (failures >= 4) this.complain(error);
        await this.scope.sleep(Math.min(20 * 2 ** failures, RETRY_MS_MAX));
      }
    }
  }

  /** One attempt, for use within `request`. */
  async ask<Reply>(
    subject: string,
    body: Uint8Array,
    headers?: MsgHdrs,
  ): Promise<Reply & { error?: ApiError }> {
    return (await this.requests.send(subject, body, headers)).json();
  }

  private async whenUp<T>(attempt: () => Promise<T>): Promise<T> {
    this.scope.signal.throwIfAborted();
    // What is sent while reconnecting is dropped, and would cost a whole time-out.
    while (!this.nats.isUp || !this.mayAct()) await this.scope.sleep(50);
    return attempt();
  }

  private complain(error: unknown): void {
    const code = error instanceof JetStreamApiError ? error.code : undefined;
    this.warn({ cause: String(error), code }, "JetStream is not answering; still trying");
  }
}

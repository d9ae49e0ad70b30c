import * as http from "node:http";
import * as https from "node:https";
import type { Clock } from "@dunlin/runtime";
import type { WebhookConfig } from "../../config/connector.ts";

/** An answer is read only so that its connection can be used again. */
const ANSWER_BYTES_MAX = 64 * 2 ** 10;
/** Sooner than most servers close an idle connection, which would fail the request that met it. */
const IDLE_MS = 4000;

export interface Answer {
  readonly status: number;
  readonly retryAfter: string | undefined;
}

/** POSTs to one URL. It uses `node:http`, which follows no redirect and takes a client certificate. */
export class Endpoint {
  readonly #agent: http.Agent;
  readonly #headers: Record<string, string>;

  constructor(
    private readonly config: WebhookConfig,
    private readonly clock: Clock,
  ) {
    const { tls, token, username, password = "" } = config;
    const options = { keepAlive: true, timeout: IDLE_MS };
    this.#agent = tls ? new https.Agent({ ...options, ...tls }) : new http.Agent(options);
    const basic = username && `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}`;
    const authorization = token === undefined ? basic : `Bearer ${token}`;
    this.#headers = {
      "user-agent": "Dunlin",
      "content-type": "application/json",
      ...(authorization && { authorization }),
      ...config.headers,
    };
  }

  post(body: Buffer, headers: Record<string, string>): Promise<Answer> {
    const { url, tls, timeoutMs } = this.config;
    return new Promise((resolve, reject) => {
      const request = (tls ? https : http).request(url, {
        method: "POST",
        agent: this.#agent,
        headers: { ...this.#headers, ...headers, "content-length": body.length },
      });
      let answer: Answer | undefined;
      let failure = new Error("the connection was closed");
      const deadline = this.clock.after(timeoutMs, () =>
        request.destroy(new Error(`no answer within ${timeoutMs / 1000} s`)),
      );
      request.on("response", (response) => {
        answer = { status: response.statusCode!, retryAfter: response.headers["retry-after"] };
        let bytes = 0;
        response.on("data", (chunk: Buffer) => {
          if ((bytes += chunk.length) > ANSWER_BYTES_MAX) request.destroy();
        });
      });
      request.on("error", (error) => (failure = error));
      // The status decides, whatever becomes of the rest of the answer.
      request.on("close", () => {
        deadline.cancel();
        if (answer) resolve(answer);
        else reject(failure);
      });
      request.end(body);
    });
  }

  close(): void {
    this.#agent.destroy();
  }
}

import { setTimeout as sleep } from "node:timers/promises";
import { Client, type ClientOptions } from "../support/client.ts";
import type { Endpoint } from "../support/transport.ts";
import { until } from "../support/until.ts";

const INTERVAL_MS = 10;

/** Two well-behaved clients that exchange numbered QoS 1 messages until told to stop. */
export class Pair {
  exchanges = 0;
  longestPauseMs = 0;
  #isStopping = false;
  #failure: unknown;
  #running!: Promise<unknown>;

  static async start(from: Endpoint, to: Endpoint, options?: ClientOptions): Promise<Pair> {
    const publisher = await (await Client.open(from, options)).connect();
    const subscriber = await (await Client.open(to, options)).connect();
    await subscriber.subscribe("pair");
    const pair = new Pair();
    pair.#running = pair
      .#run(publisher, subscriber)
      .catch((error) => (pair.#failure = error))
      .finally(() => [publisher, subscriber].forEach((each) => each.drop()));
    await pair.isServed();
    return pair;
  }

  /** Resolves once several more messages have made the trip. */
  async isServed(): Promise<void> {
    const wanted = this.exchanges + 10;
    await until("the healthy pair to be served", () => this.#failure || this.exchanges >= wanted);
    if (this.#failure) throw this.#failure;
  }

  /** Fails if a message was ever lost, repeated or refused, or a connection closed. */
  async stop(): Promise<void> {
    this.#isStopping = true;
    await this.#running;
    if (this.#failure) throw this.#failure;
  }

  async #run(publisher: Client, subscriber: Client): Promise<void> {
    while (!this.#isStopping) {
      const startedAtMs = performance.now();
      const sent = String(this.exchanges);
      const [code, { text }] = await Promise.all([
        publisher.publish("pair", sent),
        subscriber.receive(),
      ]);
      if (code !== 0 || text !== sent)
        throw new Error(`The pair sent ${sent}, and got ${text} and code ${code}`);
      this.exchanges++;
      this.longestPauseMs = Math.max(this.longestPauseMs, performance.now() - startedAtMs);
      await sleep(INTERVAL_MS);
    }
  }
}

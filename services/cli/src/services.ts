import type { Health, Metric, Service } from "@dunlin/telemetry";
import type { Lifecycle } from "./lifecycle.ts";

/** The roles that one process runs, as its probes and its metrics see them. */
export class Services {
  readonly #all: Service[] = [];
  #isComplete = false;

  constructor(private readonly lifecycle: Lifecycle) {}

  /** It stops with the process, and its failure ends the process. */
  add(service: Service): void {
    this.#all.push(service);
    service.failed.catch((error: unknown) => this.lifecycle.fail(error));
    this.lifecycle.onStop(() => service.stop());
  }

  /** Call it once all have been added: until then the process is not ready. */
  async untilReady(): Promise<void> {
    this.#isComplete = true;
    await this.lifecycle.until(Promise.all(this.#all.map((service) => service.ready)));
  }

  /** For a process that has one role. */
  memberId(): string | undefined {
    return this.#all[0]?.memberId();
  }

  health(): Health {
    const isRunning = this.#isComplete && !this.lifecycle.signal.aborted;
    return {
      isReady: isRunning && this.#all.every((service) => service.isReady()),
      problems: [...new Set(this.#all.flatMap((service) => service.problems()))],
    };
  }

  metrics(): Metric[] {
    return [
      ...this.#all.flatMap((service) => service.metrics()),
      {
        name: "store_losses_total",
        help: "Times that this process found stored data gone from NATS.",
        type: "counter",
        value: Math.max(0, ...this.#all.map((service) => service.storeLosses())),
      },
    ];
  }
}

import { StoreRefusal } from "@dunlin/store";
import type { Spans } from "@dunlin/telemetry";
import type { RetainedStore } from "../journal/retained.ts";
import type { StoreWatch } from "../journal/store-watch.ts";
import type { Drops } from "../observe/drops.ts";
import type { Sender } from "../observe/tracer.ts";
import type { Publication } from "./publication.ts";

/** Stores a retained message. That comes before routing, so a racing subscriber gets it one way (P7). */
export class Retainer {
  constructor(
    private readonly retained: Pick<RetainedStore, "put">,
    private readonly watch: Pick<StoreWatch, "isFull">,
    private readonly drops: Pick<Drops, "count">,
    private readonly spans: Spans,
  ) {}

  async store(sender: Sender, { message, isWill, priority }: Publication): Promise<void> {
    const span =
      message.trace === undefined ? undefined : this.spans.begin(message.trace, "retain", "client");
    try {
      if (this.watch.isFull && message.payloadSize > 0 && !isWill)
        throw new StoreRefusal("the store is full");
      await this.retained.put(sender.tenant, message, priority);
    } catch (error) {
      span?.end("store_full");
      // QoS 0 messages and wills cannot be refused, so they still go to live subscribers.
      if ((message.qos > 0 && !isWill) || !(error instanceof StoreRefusal)) throw error;
      this.drops.count("retained_store_full", sender);
    } finally {
      span?.end();
    }
  }
}

import type { QoS } from "@dunlin/protocol";
import type { Span, Spans, TraceContext } from "@dunlin/telemetry";
import { Attribute } from "./attributes.ts";
import type { DeliveryObserver, Disposition } from "./delivery-observer.ts";
import type { DropReason } from "./drop-reason.ts";

export interface TracedClient {
  readonly clientId: string;
  /** The subscription through which it gets the topic. */
  filterFor(topic: string): string | undefined;
}

/** A delivery's span, which ends at its acknowledgement or with the reason that it has none. */
export class TracedDelivery implements DeliveryObserver {
  /** Past the cap, there is none unless the message is dropped. */
  private readonly span: Span | undefined;

  constructor(
    private readonly spans: Spans,
    private readonly parent: TraceContext,
    private readonly delivery: { topic: string; client: TracedClient; qos: QoS },
    private readonly inner?: DeliveryObserver,
  ) {
    if (!parent.isOnlyForDrops) this.span = this.begin();
  }

  get isForGroup(): boolean {
    return this.inner?.isForGroup === true;
  }

  onSent(): void {
    this.span?.markSent();
  }

  onReceived(): Promise<void> | undefined {
    return this.inner?.onReceived?.();
  }

  onFinished(): void {
    this.span?.end();
    this.inner?.onFinished();
  }

  onUnsent(reason: DropReason): Disposition {
    return this.end(reason, this.inner?.onUnsent(reason));
  }

  onInterrupted(qos: QoS): Disposition {
    return this.end("disconnected", this.inner?.onInterrupted(qos));
  }

  private begin(): Span {
    const { topic, client, qos } = this.delivery;
    const filter = client.filterFor(topic);
    return this.spans.begin(this.parent, "deliver", "producer", {
      [Attribute.operationName]: "deliver",
      [Attribute.operationType]: "send",
      [Attribute.topic]: topic,
      [Attribute.clientId]: client.clientId,
      [Attribute.qos]: qos,
      ...(filter !== undefined && { [Attribute.filter]: filter }),
    });
  }

  private end(reason: DropReason, disposition: Disposition = "dropped"): Disposition {
    if (this.span !== undefined) {
      if (disposition === "requeued") this.span.attributes[Attribute.isRequeued] = true;
      this.span.end(reason);
    } else if (disposition === "dropped" && reason !== "no_local") {
      if (this.spans.admitsDrop(this.parent)) this.begin().end(reason);
    }
    return disposition;
  }
}

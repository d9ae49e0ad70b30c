import type { Message, QoS } from "@dunlin/protocol";
import type { Span, Spans } from "@dunlin/telemetry";
import { Attribute } from "./attributes.ts";
import type { DeliveryObserver, Disposition } from "./delivery-observer.ts";
import type { DropReason } from "./drop-reason.ts";

/** A delivery's span, which ends at its acknowledgement or with the reason that it has none. */
export class TracedDelivery implements DeliveryObserver {
  private readonly span: Span;

  constructor(
    spans: Spans,
    message: Message,
    to: { readonly clientId: string; readonly filter: string | undefined; readonly qos: QoS },
    private readonly inner?: DeliveryObserver,
  ) {
    this.span = spans.begin(message.trace!, "deliver", "producer", {
      [Attribute.operationName]: "deliver",
      [Attribute.operationType]: "send",
      [Attribute.topic]: message.topic,
      [Attribute.clientId]: to.clientId,
      [Attribute.qos]: to.qos,
      ...(to.filter !== undefined && { [Attribute.filter]: to.filter }),
    });
  }

  get isForGroup(): boolean {
    return this.inner?.isForGroup === true;
  }

  onReceived(): Promise<void> | undefined {
    return this.inner?.onReceived?.();
  }

  onFinished(): void {
    this.span.end();
    this.inner?.onFinished();
  }

  onUnsent(reason: DropReason): Disposition {
    this.span.end(reason);
    return this.inner?.onUnsent(reason) ?? "dropped";
  }

  onInterrupted(qos: QoS): Disposition {
    this.span.end("disconnected");
    return this.inner?.onInterrupted(qos) ?? "dropped";
  }
}

/** Records one span for all the deliveries past the limit on spans for a message. */
export function traceRemaining(spans: Spans, message: Message, count: number): void {
  if (count <= 0) return;
  spans.begin(message.trace!, "deliver remaining", "internal", { [Attribute.count]: count }).end();
}

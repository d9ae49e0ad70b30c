import type { Message, QoS } from "@dunlin/protocol";
import {
  decodeTrace,
  type Attributes,
  type Span,
  type Spans,
  type TraceContext,
} from "@dunlin/telemetry";
import { Attribute, LOCATE_SPAN } from "./attributes.ts";
import { TracedDelivery, type TracedClient } from "./traced-delivery.ts";

/**
 * One traced message's recipients on this edge, or in inboxes. The first few get a span each, and
 * the rest share one, under which only their drops are recorded.
 */
export class TracedFanOut {
  private readonly parent: TraceContext;
  private count = 0;
  private locatedCount = 0;
  private remaining: { span: Span; context: TraceContext } | undefined;

  constructor(
    private readonly spans: Spans,
    private readonly message: Message,
    private readonly countMax: number,
    /** For the span that the rest share. */
    private readonly attributes?: Attributes,
  ) {
    this.parent = decodeTrace(message.trace!);
  }

  /** The context for the recipients past the cap, once there is one. */
  get remainingTrace(): string | undefined {
    return this.remaining?.span.traceForDrops;
  }

  /** Counts a recipient. False if it is past the cap. */
  admit(): boolean {
    if (++this.count <= this.countMax) return true;
    if (this.remaining !== undefined) return false;
    const span = this.spans.begin(this.parent, "deliver remaining", "internal", {
      ...this.attributes,
    });
    this.remaining = { span, context: decodeTrace(span.traceForDrops) };
    return false;
  }

  deliverTo(client: TracedClient, qos: QoS): TracedDelivery {
    const parent = this.admit() ? this.parent : this.remaining!.context;
    return new TracedDelivery(this.spans, parent, { topic: this.message.topic, client, qos });
  }

  /** Tells watchers on which edge a persistent client is, which those who store for it cannot know. */
  locate({ clientId }: TracedClient): void {
    if (this.parent.watches.length === 0 || ++this.locatedCount > this.countMax) return;
    const parent = { ...this.parent, isExported: false };
    this.spans.begin(parent, LOCATE_SPAN, "internal", { [Attribute.clientId]: clientId }).end();
  }

  end(): void {
    if (this.remaining === undefined) return;
    this.remaining.span.attributes[Attribute.count] = this.count - this.countMax;
    this.remaining.span.end();
  }
}

/** One span for the subscribers that may not read a message, and are too many to name. */
export function traceUnnamedWithheld(
  spans: Spans,
  { trace }: Message,
  count: number,
  others?: Attributes,
): void {
  if (trace === undefined || count <= 0) return;
  const attributes = { [Attribute.count]: count, ...others };
  spans.begin(trace, "deliver remaining", "internal", attributes).end("not_authorized");
}

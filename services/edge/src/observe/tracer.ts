import type { Message } from "@dunlin/protocol";
import { RateLimiter } from "@dunlin/runtime";
import type { FinishedSpan, Span, TraceContext } from "@dunlin/telemetry";
import { Watches, type WatchRequest } from "../admin/live-traces.ts";
import type { Broker } from "../wiring.ts";
import { Attribute, NAME_ATTRIBUTES } from "./attributes.ts";

/** W3C Trace Context: version, trace id, parent id, flags. Neither id may be all zeros. */
const TRACEPARENT =
  /^(?!ff)[\da-f]{2}-(?!0{32})([\da-f]{32})-(?!0{16})([\da-f]{16})-([\da-f]{2})(-|$)/;

export interface Sender {
  readonly tenant: string;
  readonly session: string;
  readonly clientId: string;
}

/** Decides which messages are traced, and begins their traces. */
export class Tracer {
  /** While false, a message pays only for reading this. */
  isActive: boolean;
  private readonly watches: Watches;
  /** Apart, so that clients who ask to be traced cannot crowd out an operator. */
  private readonly exportPace: RateLimiter;
  private readonly watchPace: RateLimiter;
  private untilNextSample: number;

  constructor(private readonly broker: Broker) {
    const { spanExport, tracing } = broker.options;
    this.isActive = spanExport !== undefined;
    this.watches = new Watches(broker, () => {
      this.isActive = spanExport !== undefined || !this.watches.isEmpty;
    });
    this.exportPace = new RateLimiter(tracing.rateMax, undefined);
    this.watchPace = new RateLimiter(tracing.rateMax, undefined);
    this.untilNextSample = this.nextGap();
    if (tracing.hidesNames) broker.node.spans.hidden = NAME_ATTRIBUTES;
  }

  watch(request: WatchRequest, onSpan: (span: FinishedSpan) => void): Promise<() => void> {
    return this.watches.start(request, onSpan);
  }

  /** The message's root span, if it is to be traced. The message then carries the context. */
  begin(sender: Sender, message: Message, traceparent?: string): Span | undefined {
    // Most messages are not due, ask for nothing, and are not watched.
    const mayAsk = traceparent !== undefined || message.propertiesSize > 0;
    if (this.untilNextSample > 0 && !mayAsk && this.watches.isEmpty) {
      this.untilNextSample--;
      return undefined;
    }
    return this.consider(sender, message, traceparent);
  }

  private consider(sender: Sender, message: Message, traceparent?: string): Span | undefined {
    const parent = parseTraceparent(traceparent ?? message.userProperty("traceparent"));
    const { spanExport } = this.broker.options;
    const isSampled = parent && spanExport?.followsParent ? parent.isExported : this.isDue();
    if (!isSampled && this.watches.isEmpty) return undefined;

    const isExported = isSampled && this.exportPace.admit(0, Date.now()) === 0;
    let watches = this.watches.matching(sender.tenant, sender.session, message.topic);
    if (watches.length > 0 && this.watchPace.admit(0, Date.now()) > 0) watches = [];
    if (!isExported && watches.length === 0) return undefined;

    const traceId = parent?.traceId ?? this.broker.node.spans.newTraceId();
    const context = { traceId, spanId: parent?.spanId, isExported, watches };
    const span = this.broker.node.spans.begin(context, "publish", "server", {
      [Attribute.operationName]: "publish",
      [Attribute.operationType]: "receive",
      [Attribute.tenant]: sender.tenant,
      [Attribute.clientId]: sender.clientId,
      [Attribute.topic]: message.topic,
      [Attribute.qos]: message.qos,
      [Attribute.retain]: message.retain,
      [Attribute.bodySize]: message.payloadSize,
    });
    message.trace = span.trace;
    return span;
  }

  private isDue(): boolean {
    if (this.untilNextSample-- > 0) return false;
    this.untilNextSample = this.nextGap();
    return true;
  }

  /** How many messages to pass over: the same as a toss for each, at the cost of a subtraction. */
  private nextGap(): number {
    const ratio = this.broker.options.spanExport?.sampleRatio ?? 0;
    if (ratio <= 0) return Infinity;
    return ratio >= 1 ? 0 : Math.floor(Math.log(1 - Math.random()) / Math.log(1 - ratio));
  }
}

function parseTraceparent(text: string | undefined): Omit<TraceContext, "watches"> | undefined {
  const match = text === undefined ? null : TRACEPARENT.exec(text);
  if (match === null) return undefined;
  const [, traceId, spanId, flags] = match;
  return { traceId: traceId!, spanId, isExported: (parseInt(flags!, 16) & 1) === 1 };
}

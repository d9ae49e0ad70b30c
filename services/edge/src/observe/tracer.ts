import type { Message } from "@dunlin/protocol";
import { RateLimiter, type Runtime } from "@dunlin/runtime";
import type { Span, SpanExport, Spans, TraceContext } from "@dunlin/telemetry";
import { matches } from "@dunlin/topic";
import type { TraceWatch } from "@dunlin/wire";
import type { EdgeOptions } from "../options.ts";
import { Attribute, NAME_ATTRIBUTES } from "./attributes.ts";

/** W3C Trace Context: version, trace id, parent id, flags. Neither id may be all zeros. */
const TRACEPARENT =
  /^(?!ff)[\da-f]{2}-(?!0{32})([\da-f]{32})-(?!0{16})([\da-f]{16})-([\da-f]{2})(-|$)/;

export interface Sender {
  readonly tenant: string;
  readonly sessionKey: string;
  readonly clientId: string;
  readonly user?: string | undefined;
  /** The connector that brought its messages, which must not send them back. */
  readonly connector?: string;
}

/** Decides which messages are traced, and begins their traces. */
export class Tracer {
  /** False if nothing is exported or watched, so that callers can skip `begin`. */
  isActive: boolean;
  /** Live traces: which messages somebody on some edge has asked to see. */
  private readonly watches = new Map<string, TraceWatch>();
  /** For each watch, the messages that were over the rate since it was last renewed. */
  private readonly untraced = new Map<string, number>();
  /** Two limits, so that clients who ask to be traced cannot crowd out an operator. */
  private readonly exportRate: RateLimiter;
  private readonly watchRate: RateLimiter;
  private untilNextSample: number;

  constructor(
    private readonly runtime: Runtime,
    private readonly spans: Spans,
    private readonly spanExport: SpanExport | undefined,
    { rateMax, hidesNames }: EdgeOptions["tracing"],
  ) {
    this.isActive = spanExport !== undefined;
    this.exportRate = new RateLimiter(rateMax, undefined);
    this.watchRate = new RateLimiter(rateMax, undefined);
    this.untilNextSample = this.nextGap();
    if (hidesNames) spans.hidden = NAME_ATTRIBUTES;
  }

  /** Begins or renews a watch, and returns how many of its messages have gone untraced meanwhile. */
  watch(watch: TraceWatch): number {
    const untracedCount = this.untraced.get(watch.id) ?? 0;
    this.untraced.delete(watch.id);
    this.watches.set(watch.id, watch);
    this.isActive = true;
    return untracedCount;
  }

  unwatch(isOver: (watch: TraceWatch) => boolean): void {
    for (const watch of this.watches.values()) {
      if (!isOver(watch)) continue;
      this.watches.delete(watch.id);
      this.untraced.delete(watch.id);
    }
    this.isActive = this.spanExport !== undefined || this.watches.size > 0;
  }

  /** The message's root span, if it is to be traced. The message then carries the context. */
  begin(sender: Sender, message: Message, traceparent?: string): Span | undefined {
    // Most messages are not due, ask for nothing, and are not watched.
    const mayAsk = traceparent !== undefined || message.propertiesSize > 0;
    if (this.untilNextSample > 0 && !mayAsk && this.watches.size === 0) {
      this.untilNextSample--;
      return undefined;
    }
    return this.consider(sender, message, traceparent);
  }

  private consider(sender: Sender, message: Message, traceparent?: string): Span | undefined {
    const parent = parseTraceparent(traceparent ?? message.userProperty("traceparent"));
    const { spanExport } = this;
    const isSampled = parent && spanExport?.followsParent ? parent.isExported : this.isDue();
    if (!isSampled && this.watches.size === 0) return undefined;

    const nowMs = this.runtime.clock.monotonicMs();
    const isExported = isSampled && this.exportRate.admit(0, nowMs) === 0;
    let watches = [...this.watches.values()]
      .filter((watch) => isWatched(watch, sender, message.topic))
      .map(({ id }) => id);
    if (watches.length > 0 && this.watchRate.admit(0, nowMs) > 0) {
      for (const id of watches) this.untraced.set(id, (this.untraced.get(id) ?? 0) + 1);
      watches = [];
    }
    if (!isExported && watches.length === 0) return undefined;

    const traceId = parent?.traceId ?? this.spans.newTraceId();
    const context = { traceId, spanId: parent?.spanId, isExported, watches };
    const span = this.spans.begin(context, "publish", "server", {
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

  /** Messages to skip before the next sample. A geometric draw saves a random number for each. */
  private nextGap(): number {
    const ratio = this.spanExport?.sampleRatio ?? 0;
    if (ratio <= 0) return Infinity;
    return ratio >= 1
      ? 0
      : Math.floor(Math.log(1 - this.runtime.random.fraction()) / Math.log(1 - ratio));
  }
}

function isWatched(watch: TraceWatch, { tenant, sessionKey }: Sender, topic: string): boolean {
  if (watch.tenant !== tenant) return false;
  if (watch.filter !== undefined && !matches(watch.filter, topic)) return false;
  if (watch.session === undefined || watch.session === sessionKey) return true;
  return watch.sessionFilters.some((filter) => matches(filter, topic));
}

function parseTraceparent(text: string | undefined): Omit<TraceContext, "watches"> | undefined {
  const match = text === undefined ? null : TRACEPARENT.exec(text);
  if (match === null) return undefined;
  const [, traceId, spanId, flags] = match;
  return { traceId: traceId!, spanId, isExported: (parseInt(flags!, 16) & 1) === 1 };
}

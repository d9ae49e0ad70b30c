import { batched, type Scope } from "@dunlin/runtime";
import type { FinishedSpan, SpanExport } from "./finished-span.ts";

/** Spans on their way to watchers. Past this, more are dropped. */
const UNDELIVERED_SPANS_MAX = 20_000;

export type Attributes = FinishedSpan["attributes"];

/** A place in a trace, and who wants the trace. */
export interface TraceContext {
  readonly traceId: string;
  /** Undefined at the root of a trace of our own. */
  readonly spanId: string | undefined;
  readonly isExported: boolean;
  /** Each begins with the id of the edge that is watching. */
  readonly watches: readonly string[];
}

/** The form in which a context travels with a message, in frames and in inboxes. */
function encodeTrace({ traceId, spanId = "", isExported, watches }: TraceContext): string {
  return [traceId, spanId, Number(isExported), ...watches].join(" ");
}

function decodeTrace(text: string): TraceContext {
  const [traceId = "", spanId, isExported, ...watches] = text.split(" ");
  return { traceId, spanId: spanId || undefined, isExported: isExported === "1", watches };
}

export type WatchedSpan = [watch: string, span: FinishedSpan];

export class Span {
  private isEnded = false;

  constructor(
    private readonly spans: Spans,
    readonly id: string,
    private readonly startMs: number,
    private readonly parent: TraceContext,
    private readonly name: string,
    private readonly kind: FinishedSpan["kind"],
    readonly attributes: Attributes,
  ) {}

  /** The context for this span's children. */
  get trace(): string {
    return encodeTrace({ ...this.parent, spanId: this.id });
  }

  /** As W3C Trace Context has it. Undefined unless it is exported, since nobody could follow it. */
  get traceparent(): string | undefined {
    return this.parent.isExported ? `00-${this.parent.traceId}-${this.id}-01` : undefined;
  }

  end(error?: string): void {
    if (this.isEnded) return;
    this.isEnded = true;
    const { name, kind, startMs, parent, attributes } = this;
    if (error !== undefined) attributes["error.type"] = error;
    const { traceId, spanId: parentSpanId } = parent;
    const endMs = Math.max(this.spans.preciseNowMs(), startMs);
    this.spans.emit(
      { traceId, spanId: this.id, parentSpanId, name, kind, startMs, endMs, attributes, error },
      parent,
    );
  }
}

/** Makes spans, and sends each to the exporter and the watchers that its trace names. */
export class Spans {
  /** Attributes that are kept from the exporter. Watchers hold the admin token, and see them. */
  hidden: readonly string[] = [];
  private undelivered = 0;
  private originMs = 0;
  private readonly sendToWatchers: (span: WatchedSpan) => Promise<void>;

  constructor(
    private readonly scope: Scope,
    private readonly exporter: SpanExport | undefined,
    private readonly commonAttributes: Attributes,
    report: (spans: WatchedSpan[]) => Promise<unknown>,
  ) {
    this.sendToWatchers = batched(scope.clock, async (spans: WatchedSpan[]) => {
      await report(spans);
      this.undelivered -= spans.length;
    });
  }

  newTraceId(): string {
    return this.scope.random.hex(16);
  }

  /** Wall-clock time in fractions of a millisecond. It follows the clock when that is set. */
  preciseNowMs(): number {
    const sinceOriginMs = this.scope.clock.monotonicMs();
    const driftMs = this.scope.clock.nowMs() - (this.originMs + sinceOriginMs);
    if (Math.abs(driftMs) > 2) this.originMs += driftMs;
    return this.originMs + sinceOriginMs;
  }

  begin(
    parent: TraceContext | string,
    name: string,
    kind: FinishedSpan["kind"],
    attributes: Attributes = {},
  ): Span {
    const context = typeof parent === "string" ? decodeTrace(parent) : parent;
    return new Span(
      this,
      this.scope.random.hex(8),
      this.preciseNowMs(),
      context,
      name,
      kind,
      Object.assign(attributes, this.commonAttributes),
    );
  }

  private withoutHidden(span: FinishedSpan): FinishedSpan {
    const shown = Object.entries(span.attributes).filter(([key]) => !this.hidden.includes(key));
    return { ...span, attributes: Object.fromEntries(shown) };
  }

  emit(span: FinishedSpan, { isExported, watches }: TraceContext): void {
    if (isExported) {
      this.exporter?.export(this.hidden.length === 0 ? span : this.withoutHidden(span));
    }
    for (const watch of watches) {
      if (this.undelivered >= UNDELIVERED_SPANS_MAX) return;
      this.undelivered++;
      this.scope.spawn(this.sendToWatchers([watch, span]));
    }
  }
}

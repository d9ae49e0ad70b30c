import { RateLimiter, type Scope } from "@dunlin/runtime";
import type { FinishedSpan, SpanExport } from "./finished-span.ts";
import { SpanReports, type OpenState, type SpanReport } from "./span-reports.ts";
import { decodeTrace, encodeTrace, type TraceContext } from "./trace-context.ts";

/** Watchers hear of a step that takes longer than this while it is still under way. */
const OPEN_REPORT_MS = 100;
/** No cap on a message's spans hides a drop, but a whole fleet may drop each message. */
const DROP_SPANS_A_SECOND_MAX = 10_000;

export type Attributes = FinishedSpan["attributes"];

export class Span {
  state: OpenState = "waiting";
  private isEnded = false;

  constructor(
    private readonly spans: Spans,
    readonly id: string,
    private readonly startMs: number,
    readonly parent: TraceContext,
    private readonly name: string,
    private readonly kind: FinishedSpan["kind"],
    readonly attributes: Attributes,
  ) {}

  /** The context for this span's children. */
  get trace(): string {
    return encodeTrace({ ...this.parent, spanId: this.id });
  }

  /** The same, for children that are recorded only if they are drops. */
  get traceForDrops(): string {
    return encodeTrace({ ...this.parent, spanId: this.id, isOnlyForDrops: true });
  }

  /** As W3C Trace Context has it. Undefined unless it is exported, since nobody could follow it. */
  get traceparent(): string | undefined {
    return this.parent.isExported ? `00-${this.parent.traceId}-${this.id}-01` : undefined;
  }

  markSent(): void {
    this.state = "sent";
    this.spans.onOpen(this);
  }

  end(error?: string): void {
    if (this.isEnded) return;
    this.isEnded = true;
    if (error !== undefined) this.attributes["error.type"] = error;
    this.spans.onEnd(this, this.asOfNow(error));
  }

  asOfNow(error?: string): FinishedSpan {
    const { name, kind, startMs, attributes } = this;
    const { traceId, spanId: parentSpanId } = this.parent;
    const endMs = Math.max(this.spans.preciseNowMs(), startMs);
    return {
      traceId,
      spanId: this.id,
      parentSpanId,
      name,
      kind,
      startMs,
      endMs,
      attributes,
      error,
    };
  }
}

/** Makes spans, and sends each to the exporter and the watchers that its trace names. */
export class Spans {
  /** Attributes that are kept from the exporter. Watchers hold the admin token, and see them. */
  hidden: readonly string[] = [];
  private originMs = 0;
  private readonly reports: SpanReports;
  private readonly dropRate = new RateLimiter(DROP_SPANS_A_SECOND_MAX, undefined);
  /** Open spans of which their watchers have not heard. Unset while no report is due. */
  private unreported: Set<Span> | undefined;

  constructor(
    private readonly scope: Scope,
    private readonly exporter: SpanExport | undefined,
    private readonly commonAttributes: Attributes,
    report: (report: SpanReport) => Promise<unknown>,
  ) {
    this.reports = new SpanReports(scope, report);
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
    const span = new Span(
      this,
      this.scope.random.hex(8),
      this.preciseNowMs(),
      typeof parent === "string" ? decodeTrace(parent) : parent,
      name,
      kind,
      Object.assign(attributes, this.commonAttributes),
    );
    this.onOpen(span);
    return span;
  }

  /** Call before making a span for a drop that no cap counts. If false, watchers hear that one is lost. */
  admitsDrop({ watches }: TraceContext): boolean {
    if (this.dropRate.admit(0, this.scope.clock.monotonicMs()) === 0) return true;
    this.reports.countLost(watches);
    return false;
  }

  onOpen(span: Span): void {
    if (span.parent.watches.length === 0) return;
    if (this.unreported === undefined) this.scope.after(OPEN_REPORT_MS, () => this.reportOpen());
    (this.unreported ??= new Set()).add(span);
  }

  onEnd(span: Span, finished: FinishedSpan): void {
    const { isExported, watches } = span.parent;
    this.unreported?.delete(span);
    if (isExported)
      this.exporter?.export(this.hidden.length === 0 ? finished : this.withoutHidden(finished));
    this.reports.add(watches, finished);
  }

  private reportOpen(): void {
    for (const span of this.unreported!)
      this.reports.add(span.parent.watches, span.asOfNow(), span.state);
    this.unreported = undefined;
  }

  private withoutHidden(span: FinishedSpan): FinishedSpan {
    const shown = Object.entries(span.attributes).filter(([key]) => !this.hidden.includes(key));
    return { ...span, attributes: Object.fromEntries(shown) };
  }
}

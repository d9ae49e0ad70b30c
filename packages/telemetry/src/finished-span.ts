/** A step of a message's journey. Plain data, so that it can cross NATS and needs no SDK. */
export interface FinishedSpan {
  traceId: string;
  spanId: string;
  parentSpanId?: string | undefined;
  name: string;
  kind: "server" | "client" | "producer" | "consumer" | "internal";
  startMs: number;
  endMs: number;
  attributes: Record<string, string | number | boolean>;
  error?: string | undefined;
}

/** Where sampled spans go, and how the operator wants messages sampled. */
export interface SpanExport {
  /** The share of messages to trace, from 0 to 1. */
  readonly sampleRatio: number;
  /** Whether the sampled flag of a publisher's `traceparent` overrides the ratio. */
  readonly followsParent: boolean;
  /** Never blocks or throws: past a bound, spans are dropped. */
  export(span: FinishedSpan): void;
  /** Sends what is waiting, within a bounded time. */
  stop(): Promise<void>;
}

/** A place in a trace, and who wants the trace. */
export interface TraceContext {
  readonly traceId: string;
  /** Undefined at the root of a trace of our own. */
  readonly spanId: string | undefined;
  readonly isExported: boolean;
  /** Set past the cap on a message's deliveries, where only a drop is worth a span. */
  readonly isOnlyForDrops?: boolean;
  /** Each begins with the id of the edge that is watching. */
  readonly watches: readonly string[];
}

const EXPORTED = 1;
const ONLY_FOR_DROPS = 2;

/** The form in which a context travels with a message, in frames and in inboxes. */
export function encodeTrace(context: TraceContext): string {
  const flags = (context.isExported ? EXPORTED : 0) | (context.isOnlyForDrops ? ONLY_FOR_DROPS : 0);
  return [context.traceId, context.spanId ?? "", flags, ...context.watches].join(" ");
}

export function decodeTrace(text: string): TraceContext {
  const [traceId = "", spanId, flags, ...watches] = text.split(" ");
  return {
    traceId,
    spanId: spanId || undefined,
    isExported: (Number(flags) & EXPORTED) !== 0,
    isOnlyForDrops: (Number(flags) & ONLY_FOR_DROPS) !== 0,
    watches,
  };
}

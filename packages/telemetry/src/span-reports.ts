import { batched, type Scope } from "@dunlin/runtime";
import type { FinishedSpan } from "./finished-span.ts";

/** Spans on their way to watchers. Past this, more are only counted. */
const UNDELIVERED_SPANS_MAX = 20_000;

/** How far a step has come that has not ended. Only a delivery is ever "sent". */
export type OpenState = "waiting" | "sent";

/** With a state, the span is still open, and its `endMs` is the time of the report. */
export type WatchedSpan = [watch: string, span: FinishedSpan, state?: OpenState];

export interface SpanReport {
  readonly spans: WatchedSpan[];
  /** How many spans each watch has missed, past a limit. */
  readonly lost: [watch: string, count: number][];
}

/** Sends spans to the operators who are watching, and tells them of any that it cannot send. */
export class SpanReports {
  private undeliveredCount = 0;
  private readonly lost = new Map<string, number>();
  private readonly sendSoon: (span: WatchedSpan | undefined) => Promise<void>;

  constructor(
    private readonly scope: Scope,
    send: (report: SpanReport) => Promise<unknown>,
  ) {
    this.sendSoon = batched(scope.clock, async (items: (WatchedSpan | undefined)[]) => {
      const report = { spans: items.filter((item) => item !== undefined), lost: [...this.lost] };
      this.lost.clear();
      await send(report);
      this.undeliveredCount -= items.length;
      if (this.lost.size > 0) this.enqueue(undefined);
    });
  }

  add(watches: readonly string[], span: FinishedSpan, state?: OpenState): void {
    for (const watch of watches) {
      if (this.undeliveredCount >= UNDELIVERED_SPANS_MAX) this.countLost([watch]);
      else this.enqueue(state === undefined ? [watch, span] : [watch, span, state]);
    }
  }

  /** The count goes with the next report, which follows the one under way at the latest. */
  countLost(watches: readonly string[]): void {
    for (const watch of watches) this.lost.set(watch, (this.lost.get(watch) ?? 0) + 1);
    if (this.lost.size > 0 && this.undeliveredCount === 0) this.enqueue(undefined);
  }

  private enqueue(span: WatchedSpan | undefined): void {
    this.undeliveredCount++;
    this.scope.spawn(this.sendSoon(span));
  }
}

import { traceOf, type Overflow } from "@dunlin/wire";
import type { Inbox } from "../state/inbox.ts";
import type { PartitionState } from "../state/state.ts";

/** Past this, the oldest traced messages would be dropped with no span. */
const TRACES_MAX = 10_000;

/** Only a message that is turned away has never been in the inbox. */
export type TracedDrop = "turnedAway" | "pushedOut" | "expired" | "inboxEnded";

export interface TraceListener {
  onTracedDrop?(trace: string, owner: Overflow["owner"], drop: TracedDrop): void;
}

/** Follows traced messages through the inboxes, so that a trace shows a drop of which no edge hears. */
export class Traces {
  /** The index of messages has no room for these. */
  private readonly bySlot = new Map<number, string>();

  constructor(
    private readonly state: PartitionState,
    private readonly listener: TraceListener,
  ) {}

  /** Call for each new message, since its slot may have been a traced one's. */
  onAppended(slot: number, parcel: Buffer): void {
    const { bySlot } = this;
    if (bySlot.size > 0) bySlot.delete(slot);
    const trace = traceOf(parcel);
    if (trace === undefined) return;
    bySlot.set(slot, trace);
    if (bySlot.size > TRACES_MAX) bySlot.delete(bySlot.keys().next().value!);
  }

  onTurnedAway(parcel: Buffer, inboxes: readonly Inbox[]): void {
    const trace = traceOf(parcel);
    if (trace !== undefined) for (const inbox of inboxes) this.report(trace, inbox, "turnedAway");
  }

  onDropped(inbox: Inbox, slot: number, drop: TracedDrop): void {
    const trace = this.bySlot.get(slot);
    if (trace !== undefined) this.report(trace, inbox, drop);
  }

  /** Call while it still has its messages. */
  onInboxEnding(inbox: Inbox): void {
    if (this.bySlot.size === 0) return;
    for (const { slot } of inbox.open) this.onDropped(inbox, slot, "inboxEnded");
    for (let at = 0; at < inbox.queuedCount; at++)
      this.onDropped(inbox, inbox.queuedSlot(at), "inboxEnded");
  }

  private report(trace: string, inbox: Inbox, drop: TracedDrop): void {
    this.listener.onTracedDrop?.(trace, this.state.ownerOf(inbox), drop);
  }
}

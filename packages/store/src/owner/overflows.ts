import type { InboxLimits, Overflow } from "@dunlin/wire";
import type { Journal } from "../log/journal.ts";
import { INBOX_PACKET_IDS, type Inbox, type OpenItem } from "../state/inbox.ts";
import { NO_SLOT } from "../state/message-table.ts";
import type { Feeds } from "./feeds.ts";

/**
 * A publisher hears of its messages as soon as their subscriber does, so its next burst can come
 * before that subscriber's acknowledgements. An inbox whose reader has moved within this time may
 * therefore hold this much more than its limit.
 */
const GRACE_MS = 1000;
const GRACE_BYTES = 4 * 1024 * 1024;

export interface OverflowListener {
  /** `takeDropped` has something, where it had nothing. */
  onDropped(): void;
  /** The session must be ended, which takes an edge. */
  onSessionFull(session: string, inbox: number): void;
}

/** Keeps inboxes within `max-inbox-bytes`, in the way that `inbox-overflow` says. */
export class Overflows {
  /** Those that are over their limit only by grace. */
  private readonly excused = new Map<Inbox, InboxLimits>();
  private readonly dropped = new Map<Inbox, Overflow>();

  constructor(
    private readonly journal: Journal,
    private readonly feeds: Feeds,
    private readonly listener: OverflowListener,
  ) {}

  /** False, with the drop counted, if the inbox takes no more. */
  admits(inbox: Inbox, limits: InboxLimits, nowMs: number): boolean {
    if (inbox.bytes < limits.inboxBytesMax || limits.inboxOverflow !== "drop-newest") return true;
    if (this.isExcused(inbox, limits, nowMs)) return true;
    this.count(inbox, 1);
    return false;
  }

  /** Call after adding to an inbox. */
  enforce(inbox: Inbox, limits: InboxLimits, nowMs: number): void {
    if (inbox.bytes <= limits.inboxBytesMax || limits.inboxOverflow === "drop-newest") return;
    if (this.isExcused(inbox, limits, nowMs)) this.excused.set(inbox, limits);
    else if (limits.inboxOverflow === "end-session" && !inbox.isForGroup)
      this.listener.onSessionFull(inbox.key, inbox.number);
    else this.dropOldest(inbox, limits.inboxBytesMax);
  }

  /** What each inbox has dropped since the last call. */
  takeDropped(): Overflow[] {
    const dropped = [...this.dropped.values()];
    this.dropped.clear();
    return dropped;
  }

  /** Call periodically. */
  recheck(nowMs: number): void {
    const due = [...this.excused];
    this.excused.clear();
    for (const [inbox, limits] of due) this.enforce(inbox, limits, nowMs);
  }

  private isExcused(inbox: Inbox, { inboxBytesMax }: InboxLimits, nowMs: number): boolean {
    const movedAtMs = this.feeds.of(inbox)?.movedAtMs ?? -Infinity;
    return nowMs - movedAtMs < GRACE_MS && inbox.bytes < inboxBytesMax + GRACE_BYTES;
  }

  /** It spares what a reader has been given, and the newest message. */
  private dropOldest(inbox: Inbox, bytesMax: number): void {
    const { journal, feeds } = this;
    let droppedCount = 0;
    for (let from = feeds.of(inbox)?.cursor ?? 0; inbox.bytes > bytesMax;) {
      const item = inbox.openFrom(from) ?? feeds.take(inbox);
      if (item === undefined || item.index === inbox.endIndex - 1) break;
      from = item.index + 1;
      if (item.slot === NO_SLOT || item.assignee !== undefined) continue;
      droppedCount++;
      if (!this.needsPubrel(inbox, item)) feeds.finish(inbox, item.index);
      else {
        journal.entries.release(inbox.number, item.index);
        journal.apply();
      }
    }
    if (droppedCount === 0) return;
    // Or a new owner could have messages behind its reader, which would never finish them.
    journal.hurry();
    this.count(inbox, droppedCount);
  }

  /** A client that has a packet id and never sees it released takes its next use for a repeat. */
  private needsPubrel(inbox: Inbox, { index, options }: OpenItem): boolean {
    const state = this.journal.state.sessionOf(inbox.number)?.record.state;
    if (state === undefined || options.qos < 2 || inbox.open.length > INBOX_PACKET_IDS / 2)
      return false;
    return index < Math.max(state.sentBefore, state.unsureBefore);
  }

  private count(inbox: Inbox, count: number): void {
    const known = this.dropped.get(inbox);
    if (known !== undefined) return void (known.count += count);
    this.dropped.set(inbox, { owner: this.ownerOf(inbox), count });
    if (this.dropped.size === 1) this.listener.onDropped();
  }

  private ownerOf({ isForGroup, key }: Inbox): Overflow["owner"] {
    const { sessions, groups } = this.journal.state;
    if (isForGroup) {
      const { tenant, shareName, filter } = groups.get(key)!.record;
      return { tenant, shareName, filter };
    }
    const { tenant, clientId } = sessions.get(key)!.record;
    return { tenant, clientId };
  }
}

import type { Clock } from "@dunlin/runtime";
import type { InboxFate, InboxLimits, Overflow } from "@dunlin/wire";
import type { Journal } from "../log/journal.ts";
import type { Pace } from "../room/pool.ts";
import type { Shares } from "../room/shares.ts";
import { INBOX_PACKET_IDS, type Inbox, type OpenItem } from "../state/inbox.ts";
import { NO_SLOT } from "../state/message-table.ts";
import type { PartitionState } from "../state/state.ts";
import type { Feeds } from "./feeds.ts";
import type { Traces } from "./traces.ts";

/**
 * A publisher hears of its messages as soon as their subscriber does, so its next burst can come
 * before that subscriber's acknowledgements. An inbox whose reader has moved within this time may
 * therefore hold this much more than its limit.
 */
const GRACE_MS = 1000;
const GRACE_BYTES = 4 * 1024 * 1024;

/** A reader that has acknowledged nothing for this long gets no more room than a sleeper. */
const STALLED_MS = 10_000;

/** A message that is about to be added to inboxes. */
export interface Offer {
  readonly bytes: number;
  readonly shares: Shares;
  readonly limits: InboxLimits;
  readonly nowMs: number;
}

export interface OverflowListener {
  /** `takeDropped` has something, where it had nothing. */
  onDropped(): void;
  /** The session must be ended, which takes an edge. */
  onSessionFull(session: string, inbox: number): void;
}

/** Keeps inboxes within `max-inbox-bytes` and their share of the room, in the way that `inbox-overflow` says. */
export class Overflows {
  /** Those that are over their limit only by grace. */
  private readonly excused = new Map<Inbox, InboxLimits>();
  private readonly dropped = new Map<Inbox, Overflow>();
  /** The part of those that the journal does not have yet. */
  private readonly missed = new Map<Inbox, number>();

  constructor(
    private readonly clock: Clock,
    private readonly journal: Journal,
    private readonly feeds: Feeds,
    private readonly traces: Traces,
    private readonly listener: OverflowListener,
  ) {}

  /** If not, call `turnAway` or refuse the message. */
  admits(inbox: Inbox, offer: Offer, isExpendable: boolean): boolean {
    const room = this.roomIn(inbox, offer, isExpendable);
    return room === "overShare" ? this.makeRoom(inbox, offer) : room === "enough";
  }

  /** What `admits` and then `enforce` would come to. It changes nothing. */
  foresee(inbox: Inbox, offer: Offer, isExpendable: boolean): InboxFate {
    const { bytes, limits, nowMs } = offer;
    const room = this.roomIn(inbox, offer, isExpendable);
    if (room === "none") return "full";
    if (!endsWhenFull(inbox, limits))
      return room === "enough" || inbox.bytes > bytes ? "kept" : "full";
    const isWithinLimit =
      inbox.bytes + bytes <= limits.inboxBytesMax || this.isExcused(inbox, limits, nowMs);
    return room === "enough" && isWithinLimit ? "kept" : "endsSession";
  }

  turnAway(parcel: Buffer, inboxes: readonly Inbox[]): void {
    for (const inbox of inboxes) this.drop(inbox, 1);
    this.traces.onTurnedAway(parcel, inboxes);
  }

  /** Call at the end of a batch, so that a full inbox costs it one entry, however much it drops. */
  storeMissed(): void {
    if (this.missed.size === 0) return;
    const { entries, state } = this.journal;
    const nowMs = this.clock.nowMs();
    for (const [{ number }, count] of this.missed)
      if (state.inboxes.has(number)) entries.miss(number, count, nowMs);
    this.missed.clear();
    this.journal.apply();
  }

  /** Call after adding to an inbox. */
  enforce(inbox: Inbox, limits: InboxLimits, nowMs: number): void {
    if (inbox.bytes <= limits.inboxBytesMax || keepsAll(limits)) return;
    if (this.isExcused(inbox, limits, nowMs)) this.excused.set(inbox, limits);
    else if (endsWhenFull(inbox, limits)) this.listener.onSessionFull(inbox.key, inbox.number);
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
    this.storeMissed();
  }

  private drop(inbox: Inbox, count: number): void {
    this.missed.set(inbox, (this.missed.get(inbox) ?? 0) + count);
    const known = this.dropped.get(inbox);
    if (known !== undefined) return void (known.count += count);
    this.dropped.set(inbox, { owner: this.journal.state.ownerOf(inbox), count });
    if (this.dropped.size === 1) this.listener.onDropped();
  }

  /** An expendable message leaves half of the room to others. Over its share, an inbox may yet give way. */
  private roomIn(
    inbox: Inbox,
    offer: Offer,
    isExpendable: boolean,
  ): "enough" | "none" | "overShare" {
    const { limits, nowMs } = offer;
    if (isExpendable) {
      const doubled = { bytes: 2 * inbox.bytes, count: 2 * inbox.count };
      const fits = doubled.bytes < limits.inboxBytesMax && offer.shares.admits(doubled, "asleep");
      return fits ? "enough" : "none";
    }
    if (!this.isWithinShare(inbox, offer)) return keepsAll(limits) ? "none" : "overShare";
    if (inbox.bytes < limits.inboxBytesMax || !keepsAll(limits)) return "enough";
    return this.isExcused(inbox, limits, nowMs) ? "enough" : "none";
  }

  private isWithinShare(inbox: Inbox, { shares, nowMs }: Offer): boolean {
    if (shares.admits(inbox, "asleep")) return true;
    const pace = this.paceOf(inbox, nowMs);
    return pace !== "asleep" && shares.admits(inbox, pace);
  }

  private paceOf(inbox: Inbox, nowMs: number): Pace {
    const feed = this.feeds.of(inbox);
    if (feed === undefined) return "asleep";
    const stillMs = inbox.count === 0 ? 0 : nowMs - feed.movedAtMs;
    if (stillMs >= STALLED_MS) return "asleep";
    return feed.hasAcknowledged && stillMs < GRACE_MS ? "brisk" : "slow";
  }

  /** A share shrinks as others grow. An inbox gives up only as much as it takes, never down to that. */
  private makeRoom(inbox: Inbox, { bytes, limits }: Offer): boolean {
    if (endsWhenFull(inbox, limits)) {
      this.listener.onSessionFull(inbox.key, inbox.number);
      return false;
    }
    const bytesMax = inbox.bytes - bytes;
    if (bytesMax > 0) this.dropOldest(inbox, bytesMax);
    return inbox.bytes <= bytesMax;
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
      this.traces.onDropped(inbox, item.slot, "pushedOut");
      if (!this.needsPubrel(inbox, item)) feeds.finish(inbox, item.index);
      else {
        journal.entries.release(inbox.number, item.index);
        journal.apply();
      }
    }
    if (droppedCount === 0) return;
    // Or a new owner could have messages behind its reader, which would never finish them.
    journal.hurry();
    this.drop(inbox, droppedCount);
  }

  /** A client that has a packet id and never sees it released takes its next use for a repeat. */
  private needsPubrel(inbox: Inbox, item: OpenItem): boolean {
    return inbox.open.length <= INBOX_PACKET_IDS / 2 && hasBegun(this.journal.state, inbox, item);
  }
}

/** Whether it is at QoS 2, and its session's client may have been sent it on an earlier connection. */
export function hasBegun(
  state: PartitionState,
  inbox: Inbox,
  { index, options }: OpenItem,
): boolean {
  const session = options.qos === 2 ? state.sessionOf(inbox.number)?.record.state : undefined;
  return session !== undefined && index < Math.max(session.sentBefore, session.unsureBefore);
}

function keepsAll({ inboxOverflow }: InboxLimits): boolean {
  return inboxOverflow === "drop-newest" || inboxOverflow === "refuse";
}

/** A group has no session to end, and drops its oldest instead. */
function endsWhenFull(inbox: Inbox, { inboxOverflow }: InboxLimits): boolean {
  return inboxOverflow === "end-session" && !inbox.isForGroup;
}

import { nextTurn, type Scope } from "@dunlin/runtime";
import { isSetAside, type MemberId, type Overflow } from "@dunlin/wire";
import type { Journal } from "../log/journal.ts";
import type { Inbox, OpenItem } from "../state/inbox.ts";
import type { Expiring } from "../state/state.ts";
import type { Feeds } from "./feeds.ts";
import { hasBegun, type OverflowListener } from "./overflows.ts";
import type { Traces } from "./traces.ts";

/** Requests are served between two such runs. */
const ITEMS_EACH_TURN = 8192;
/** Sweeps rest for a second for each this many messages that they look at and leave: 2% of a core. */
const KEPT_ITEMS_EACH_SECOND = 200_000;
/** An open message costs about as much memory as this many gaps. */
const GAPS_EACH_MESSAGE = 8;
/** Of messages that are opened only so that the gaps behind them can go. Each takes a packet id. */
const OPENED_MAX = 1024;

export interface ExpiryListener extends Pick<OverflowListener, "onDropped"> {
  /** The time by the clock that is furthest behind, so that one fast clock removes nothing early. */
  earliestNowMs(): Promise<number>;
}

export interface ExpiryDeps {
  readonly scope: Scope;
  readonly journal: Journal;
  readonly feeds: Feeds;
  readonly traces: Traces;
  isAlive(member: MemberId): boolean;
  readonly listener: ExpiryListener;
}

/**
 * Removes waiting messages whose Message Expiry Interval has passed [MQTT5-3.3.2-5], so that they
 * hold no room and no backlog counts them. What a reader has been given is that reader's to drop.
 */
export class Expiry {
  private readonly expired = new Map<Inbox, Overflow>();
  private isSweeping = false;
  private keptCount = 0;

  constructor(private readonly deps: ExpiryDeps) {}

  /** Call periodically. */
  start(): void {
    if (this.isSweeping || this.deps.journal.state.expiring.size === 0) return;
    this.isSweeping = true;
    this.deps.scope.spawn(this.sweep().finally(() => (this.isSweeping = false)));
  }

  /** What has expired in each inbox since the last call. */
  takeExpired(): Overflow[] {
    const expired = [...this.expired.values()];
    this.expired.clear();
    return expired;
  }

  private async sweep(): Promise<void> {
    const { scope, journal, listener } = this.deps;
    const { expiring, inboxes, groups } = journal.state;
    const ownSeconds = scope.clock.nowMs() / 1000;
    const due: [Inbox, Expiring][] = [];
    for (const entry of expiring) if (entry[1].due <= ownSeconds) due.push(entry);
    if (due.length === 0) return;
    const nowSeconds = Math.floor((await listener.earliestNowMs()) / 1000);
    let itemCount = 0;
    for (const [inbox, times] of due) {
      if (scope.isOver) return;
      if (times.due > nowSeconds || !inboxes.has(inbox.number)) continue;
      times.due = Infinity;
      // What a connector has set aside is evidence, which only an operator discards.
      const isExempt = inbox.isForGroup && isSetAside(groups.get(inbox.key)!.record);
      for (let from = isExempt ? undefined : 0; from !== undefined;) {
        const before = this.keptCount;
        const { next, removedCount } = this.step(inbox, times, from, nowSeconds);
        from = next;
        if ((itemCount += 1 + removedCount + this.keptCount - before) < ITEMS_EACH_TURN) continue;
        itemCount = 0;
        await nextTurn(scope.clock);
        if (scope.isOver || !inboxes.has(inbox.number)) break;
      }
      if (times.due === Infinity) expiring.delete(inbox);
    }
    const restSeconds = Math.floor(this.keptCount / KEPT_ITEMS_EACH_SECOND);
    this.keptCount = 0;
    if (restSeconds > 0) await scope.sleep(restSeconds * 1000);
  }

  /** Looks at a run of an inbox's messages. `next` is where the next run begins, if one is needed. */
  private step(
    inbox: Inbox,
    times: Expiring,
    from: number,
    nowSeconds: number,
  ): { next: number | undefined; removedCount: number } {
    const { state } = this.deps.journal;
    const unreadFrom = this.unreadFrom(inbox);
    const indexes: number[] = [];
    let item: OpenItem | undefined;
    for (let left = ITEMS_EACH_TURN; left > 0 && (item = inbox.peekFrom(from)); left--) {
      from = item.index + 1;
      const atSeconds = state.table.expiryOf(item.slot);
      // Expiry does not apply once a QoS 2 delivery has begun [MQTT5-4.3.3-7].
      const mayExpire =
        atSeconds > 0 && item.assignee === undefined && !hasBegun(state, inbox, item);
      if (mayExpire && atSeconds <= nowSeconds && item.index >= unreadFrom) {
        indexes.push(item.index);
        continue;
      }
      this.keptCount++;
      if (!mayExpire) continue;
      // Most inboxes expire in order, and then their first message that lasts ends the search.
      const restDue = atSeconds - times.disorder;
      times.due = Math.min(times.due, restDue > nowSeconds ? restDue : atSeconds);
      if (restDue <= nowSeconds) continue;
      item = undefined;
      break;
    }
    if (indexes.length > 0) this.remove(inbox, indexes);
    return { next: item && from, removedCount: indexes.length };
  }

  /** The index from which messages may be removed now. */
  private unreadFrom(inbox: Inbox): number {
    const { journal, feeds } = this.deps;
    const { sessions, groups } = journal.state;
    if (journal.stall !== undefined || !this.closeGaps(inbox)) return Infinity;
    const feed = feeds.of(inbox);
    if (feed !== undefined) return feed.cursor;
    // A reader that has not attached to this owner yet may have had any of them from the last one.
    if (!inbox.isForGroup) return sessions.get(inbox.key)!.record.owner ? Infinity : 0;
    const { dispatcher } = groups.get(inbox.key)!.record;
    return dispatcher && this.deps.isAlive(dispatcher.edge) ? Infinity : 0;
  }

  /**
   * Behind one message that stays, gaps would gather for ever, and no limit counts them. False if
   * too many are left to make more. Those messages then expire when their turn comes.
   */
  private closeGaps(inbox: Inbox): boolean {
    while (inbox.gapCount > inbox.count * GAPS_EACH_MESSAGE) {
      if (inbox.open.length >= OPENED_MAX) return false;
      this.deps.feeds.take(inbox);
    }
    return true;
  }

  private remove(inbox: Inbox, indexes: readonly number[]): void {
    const { scope, journal, feeds, traces } = this.deps;
    const nowMs = scope.clock.nowMs();
    for (const index of indexes) traces.onDropped(inbox, inbox.peekFrom(index)!.slot, "expired");
    let runLength = 0;
    indexes.forEach((index, at) => {
      runLength++;
      if (indexes[at + 1] === index + 1) return;
      journal.entries.expire(inbox.number, index, runLength, nowMs);
      runLength = 0;
    });
    journal.apply();
    this.closeGaps(inbox);
    // Or a new owner could have messages behind its reader, which would never finish them.
    journal.hurry();
    journal.sealIfFull();
    const feed = feeds.of(inbox);
    if (feed !== undefined) feeds.pump(feed);

    const known = this.expired.get(inbox);
    if (known !== undefined) return void (known.count += indexes.length);
    this.expired.set(inbox, { owner: journal.state.ownerOf(inbox), count: indexes.length });
    if (this.expired.size === 1) this.deps.listener.onDropped();
  }
}

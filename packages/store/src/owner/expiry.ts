import { nextTurn, type Scope } from "@dunlin/runtime";
import type { MemberId, Overflow } from "@dunlin/wire";
import type { Journal } from "../log/journal.ts";
import type { Inbox, OpenItem } from "../state/inbox.ts";
import type { Feeds } from "./feeds.ts";
import { hasBegun, ownerOf } from "./overflows.ts";

/** Requests are served between two such runs. */
const ITEMS_EACH_TURN = 8192;
/** A long inbox is looked through again only after a second for each this many messages. */
const ITEMS_EACH_SECOND = 100_000;
/** An open message costs about as much memory as this many gaps. */
const GAPS_EACH_MESSAGE = 8;
/** Of messages that are opened only so that the gaps behind them can go. Each takes a packet id. */
const OPENED_MAX = 1024;

export interface ExpiryDeps {
  readonly scope: Scope;
  readonly journal: Journal;
  readonly feeds: Feeds;
  isAlive(member: MemberId): boolean;
  /** `takeExpired` has something, where it had nothing. */
  onDropped(): void;
}

/**
 * Removes waiting messages whose Message Expiry Interval has passed [MQTT5-3.3.2-5], so that they
 * hold no room and no backlog counts them. What a reader has been given is that reader's to drop.
 */
export class Expiry {
  private readonly expired = new Map<Inbox, Overflow>();
  private isSweeping = false;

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
    const { scope, journal } = this.deps;
    const { expiring, inboxes } = journal.state;
    const nowSeconds = Math.floor(scope.clock.nowMs() / 1000);
    const due: Inbox[] = [];
    for (const [inbox, atSeconds] of expiring) if (atSeconds <= nowSeconds) due.push(inbox);
    let itemCount = 0;
    for (const inbox of due) {
      expiring.delete(inbox);
      const notBefore = nowSeconds + 1 + Math.floor(inbox.count / ITEMS_EACH_SECOND);
      for (let from: number | undefined = 0; from !== undefined && inboxes.has(inbox.number);) {
        itemCount += 1 + Math.min(inbox.open.length + inbox.queuedCount, ITEMS_EACH_TURN);
        from = this.step(inbox, from, nowSeconds, notBefore);
        if (itemCount < ITEMS_EACH_TURN) continue;
        itemCount = 0;
        await nextTurn(scope.clock);
        if (scope.isOver) return;
      }
    }
  }

  /** Looks at a run of an inbox's messages. Returns where the next run begins, if there is one. */
  private step(
    inbox: Inbox,
    from: number,
    nowSeconds: number,
    notBefore: number,
  ): number | undefined {
    const { state } = this.deps.journal;
    const unreadFrom = this.unreadFrom(inbox);
    const indexes: number[] = [];
    let item: OpenItem | undefined;
    for (let left = ITEMS_EACH_TURN; left > 0 && (item = inbox.peekFrom(from)); left--) {
      from = item.index + 1;
      const atSeconds = state.table.expiryOf(item.slot);
      // Expiry does not apply once a QoS 2 delivery has begun [MQTT5-4.3.3-7].
      if (atSeconds === 0 || item.assignee !== undefined || hasBegun(state, inbox, item)) continue;
      if (atSeconds <= nowSeconds && item.index >= unreadFrom) indexes.push(item.index);
      else state.noteExpiry(inbox, Math.max(atSeconds, notBefore));
    }
    if (indexes.length > 0) this.remove(inbox, indexes);
    return item === undefined ? undefined : from;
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
    const { scope, journal, feeds } = this.deps;
    const nowMs = scope.clock.nowMs();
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
    this.expired.set(inbox, { owner: ownerOf(journal.state, inbox), count: indexes.length });
    if (this.expired.size === 1) this.deps.onDropped();
  }
}

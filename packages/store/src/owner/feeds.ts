import type { Scope, Waiter } from "@dunlin/runtime";
import { DELIVERY_BYTES, type Flow, type MemberId } from "@dunlin/wire";
import type { Journal } from "../log/journal.ts";
import type { MessageReader } from "../log/message-reader.ts";
import { INBOX_PACKET_IDS, type Inbox, type OpenItem } from "../state/inbox.ts";
import { NO_SLOT } from "../state/message-table.ts";
import type { Outputs } from "./outputs.ts";

/** A backlog's messages may each lie in a record of their own, so several are read at once. */
const READ_AHEAD_MESSAGES = 8;
const UNREADABLE_RETRY_MS = 10_000;

/** An inbox's messages on their way to the edge that reads it. */
export interface Feed extends Waiter {
  readonly edge: MemberId;
  readonly id: number;
  readonly inbox: Inbox;
  /** The edge has had all below this index. */
  cursor: number;
  credit: number;
  isReading: boolean;
  /** When its client last had nothing to acknowledge, or acknowledged something. */
  movedAtMs: number;
  hasAcknowledged: boolean;
}

/** Sends the messages of inboxes to their readers, as far as those have given credit. */
export class Feeds {
  private readonly byInbox = new Map<Inbox, Feed>();

  constructor(
    private readonly scope: Scope,
    private readonly journal: Journal,
    private readonly reader: MessageReader,
    private readonly outputs: Outputs,
  ) {}

  of(inbox: Inbox): Feed | undefined {
    return this.byInbox.get(inbox);
  }

  onFlow(edge: MemberId, flow: Flow, nowMs: number): void {
    const inbox = this.journal.state.inboxes.get(flow.inbox);
    if (inbox === undefined) return;
    if (flow.name === "attach") return this.attach(edge, inbox, flow, nowMs);
    const feed = this.byInbox.get(inbox);
    if (feed?.edge !== edge || feed.id !== flow.feed) return;
    if (flow.name === "detach") return this.remove(inbox);
    feed.credit += flow.credit;
    this.pump(feed);
  }

  remove(inbox: Inbox): void {
    this.byInbox.delete(inbox);
  }

  removeEdges(isGone: (edge: MemberId) => boolean): void {
    for (const { edge, inbox } of this.byInbox.values()) if (isGone(edge)) this.remove(inbox);
  }

  /** Sends what it can. A message that has just come is given, so that it need not be read back. */
  pump(feed: Feed, freshSlot = NO_SLOT, fresh?: Buffer): void {
    const { inbox, edge } = feed;
    while (feed.credit > 0 && !feed.isReading) {
      const item = inbox.openFrom(feed.cursor) ?? this.take(inbox);
      if (item === undefined) return this.reportEnd(feed);
      const { slot } = item;
      const parcel =
        slot === freshSlot ? fresh : slot === NO_SLOT ? undefined : this.reader.cached(slot);
      if (!this.outputs.admits(edge, parcel, feed)) return;
      if (parcel === undefined && slot !== NO_SLOT)
        return this.scope.spawn(this.readBack(feed, slot));
      this.outputs.forDelivery(edge).delivery(feed.id, item, parcel);
      feed.cursor = item.index + 1;
      feed.credit -= DELIVERY_BYTES + (parcel?.length ?? 0);
    }
  }

  /**
   * Opens an inbox's next message. Its packet id must not be one that a new owner could still take
   * for an earlier message's, so now and then the acknowledgements so far are stored first.
   */
  take(inbox: Inbox): OpenItem | undefined {
    const { journal } = this;
    while (inbox.queuedCount > 0) {
      const { nextIndex, isNextIdTaken } = inbox;
      if (isNextIdTaken) {
        journal.entries.skip(inbox.number, nextIndex, nextIndex + 1);
        journal.apply();
      }
      if (isNextIdTaken || nextIndex % (INBOX_PACKET_IDS / 4) === INBOX_PACKET_IDS / 8)
        journal.hurry();
      if (isNextIdTaken) continue;
      const item = inbox.take();
      // Expired messages have been passed over, and with them perhaps the index that hurries.
      if (inbox.nextIndex > nextIndex + 1) journal.hurry();
      return item;
    }
    return undefined;
  }

  finish(inbox: Inbox, index: number): void {
    this.journal.entries.finish(inbox.number, index);
    this.journal.apply();
    // Its packet id may come round before `take` next has the acknowledgements stored.
    if (inbox.nextIndex - index > INBOX_PACKET_IDS / 2) this.journal.hurry();
  }

  private attach(
    edge: MemberId,
    inbox: Inbox,
    flow: Flow & { name: "attach" },
    nowMs: number,
  ): void {
    const { feed: id, from: cursor, credit } = flow;
    const resume = (): void => void (this.byInbox.get(inbox) === feed && this.pump(feed));
    const feed: Feed = {
      edge,
      id,
      inbox,
      cursor,
      credit,
      isReading: false,
      movedAtMs: nowMs,
      hasAcknowledged: false,
      resume,
    };
    // An earlier owner may have sent more than we have taken.
    inbox.takeBefore(cursor);
    this.byInbox.set(inbox, feed);
    this.pump(feed);
  }

  /** The last messages were finished or dropped before this reader could have them. */
  private reportEnd(feed: Feed): void {
    if (feed.cursor >= feed.inbox.endIndex) return;
    feed.cursor = feed.inbox.endIndex;
    this.outputs.forDelivery(feed.edge).reached(feed.id, feed.cursor);
  }

  private async readBack(feed: Feed, slot: number): Promise<void> {
    const { reader, scope } = this;
    const { table } = this.journal.state;
    const { inbox } = feed;
    feed.isReading = true;
    const record = table.recordOf(slot);
    const read = reader.read(slot, record);
    for (let at = 0; at < Math.min(inbox.queuedCount, READ_AHEAD_MESSAGES); at++) {
      const next = inbox.queuedSlot(at);
      if (next !== NO_SLOT) reader.load(table.recordOf(next)).catch(() => {}); // met again in its turn
    }
    const parcel = await read.catch((error: unknown) => {
      scope.report(error);
      return scope.sleep(UNREADABLE_RETRY_MS).then(() => undefined);
    });
    feed.isReading = false;
    if (scope.isOver || this.byInbox.get(inbox) !== feed) return;
    // Other reads may have pushed its record out of the cache already, and would do so each time.
    const isCurrent = parcel !== undefined && table.isUsed(slot) && table.recordOf(slot) === record;
    if (isCurrent) this.pump(feed, slot, parcel);
    else this.pump(feed);
  }
}

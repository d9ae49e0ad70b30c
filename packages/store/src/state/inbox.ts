import {
  PLAIN_OPTIONS,
  plainIndexOf,
  type Assignee,
  type DeliveryOptions,
  type Drop,
} from "@dunlin/wire";
import type { Account } from "./accounts.ts";
import { NO_SLOT, type MessageTable } from "./message-table.ts";
import { SeenOrigins } from "./seen-origins.ts";

/** A message's packet id is its index, modulo this, plus 1. So a resend has the same id on any edge. */
export const INBOX_PACKET_IDS = 32_768;

/** A waiting message is one number: its slot times this, plus the number of its options. */
const OPTIONS_MAX = 2 ** 24;
/**
 * What is left of an expired message, so that those behind it keep their indexes. A queue never
 * begins with one. It has NO_SLOT, and in a snapshot a subscription id that no client can use.
 */
const GAP = OPTIONS_MAX - 1;
const GAP_OPTIONS: DeliveryOptions = { qos: 1, flag: false, subscriptionIds: [0] };
const COMPACT_AFTER = 1024;
const EXACT_LENGTH_MAX = 32;

/** A message that has been taken from the queue, and is not finished. */
export interface OpenItem {
  readonly index: number;
  /** NO_SLOT once it is released. */
  slot: number;
  readonly options: DeliveryOptions;
  assignee: Assignee | undefined;
}

/**
 * The index of one session's or group's messages: those that are open, then a queue of the rest.
 * Taking a message changes nothing that can be seen, so it needs no entry in the journal. A replay
 * takes each when an entry first names it.
 */
export class Inbox {
  /** Messages that are not yet acknowledged or released, and their size. */
  count = 0;
  bytes = 0;
  /** What it has dropped for lack of room, and its client has not been told of. */
  missedCount = 0;
  /** All that its session or group has not been given, for operators. */
  drops: readonly Drop[] | undefined;
  /** By index. */
  readonly open: OpenItem[] = [];
  /** The index of the first message in the queue. */
  nextIndex = 0;
  /** `queuedCount` includes these. */
  gapCount = 0;
  seen: SeenOrigins | undefined;
  private queue: number[] = [];
  private head = 0;
  /** The options with subscription ids that the queue uses. They are numbered after the plain ones. */
  private custom: { list: DeliveryOptions[]; numbers: Map<string, number> } | undefined;

  constructor(
    readonly number: number,
    /** The key of its session or group. */
    readonly key: string,
    readonly isForGroup: boolean,
    readonly account: Account,
    private readonly table: MessageTable,
  ) {}

  get queuedCount(): number {
    return this.queue.length - this.head;
  }

  get endIndex(): number {
    return this.nextIndex + this.queuedCount;
  }

  /** Whether an open message has the packet id that the next would get. */
  get isNextIdTaken(): boolean {
    if (this.isForGroup) return false;
    for (const { index } of this.open) {
      if (this.nextIndex - index < INBOX_PACKET_IDS) return false;
      if ((this.nextIndex - index) % INBOX_PACKET_IDS === 0) return true;
    }
    return false;
  }

  push(slot: number, options: DeliveryOptions): void {
    const isGap = slot === NO_SLOT && options.subscriptionIds[0] === 0;
    if (isGap && this.queue.length === 0) return void this.nextIndex++;
    if (isGap) this.gapCount++;
    const item = isGap ? GAP : slot * OPTIONS_MAX + this.numberOf(options);
    // `push` would leave room for 16 more, which is most of what a sleeping device's few cost.
    if (this.queue.length === 0) this.queue = [item];
    else if (this.queue.length < EXACT_LENGTH_MAX) this.queue = this.queue.concat(item);
    else this.queue.push(item);
    if (slot === NO_SLOT) return;
    const size = this.table.sizeOf(slot);
    this.count++;
    this.bytes += size;
    if (this.table.hold(slot)) this.account.inboxBytes += size;
  }

  queuedSlot(at: number): number {
    return Math.floor(this.queue[this.head + at]! / OPTIONS_MAX);
  }

  queuedOptions(at: number): DeliveryOptions {
    const number = this.queue[this.head + at]! % OPTIONS_MAX;
    if (number === GAP) return GAP_OPTIONS;
    return PLAIN_OPTIONS[number] ?? this.custom!.list[number - PLAIN_OPTIONS.length]!;
  }

  /** Opens the first message of the queue. */
  take(): OpenItem {
    const [slot, options] = [this.queuedSlot(0), this.queuedOptions(0)];
    const item = { index: this.nextIndex++, slot, options, assignee: undefined };
    this.open.push(item);
    this.head++;
    this.trimQueue();
    return item;
  }

  takeBefore(index: number): void {
    while (this.nextIndex < index && this.queuedCount > 0) this.take();
  }

  /** Gives the indexes from one up to another to no message. */
  skip(from: number, to: number): void {
    this.takeBefore(from);
    this.nextIndex = Math.max(this.nextIndex, to);
  }

  /** The first open message at or after an index. */
  openFrom(index: number): OpenItem | undefined {
    return index < this.nextIndex ? this.open[this.placeOf(index)] : undefined;
  }

  /** The first unfinished message at or after an index, open or not. It takes none. */
  peekFrom(index: number): OpenItem | undefined {
    const open = this.openFrom(index);
    if (open !== undefined) return open;
    let at = Math.max(index - this.nextIndex, 0);
    while (this.queue[this.head + at] === GAP) at++;
    if (at >= this.queuedCount) return undefined;
    const [slot, options] = [this.queuedSlot(at), this.queuedOptions(at)];
    return { index: this.nextIndex + at, slot, options, assignee: undefined };
  }

  /** Undefined if it is finished. */
  find(index: number): OpenItem | undefined {
    this.takeBefore(index + 1);
    const item = this.openFrom(index);
    return item?.index === index ? item : undefined;
  }

  /** The client has this QoS 2 message, so only its packet id is still needed. */
  release(index: number): void {
    const item = this.find(index);
    if (item === undefined) return;
    this.dropMessage(item.slot);
    item.slot = NO_SLOT;
  }

  finish(index: number): void {
    this.takeBefore(index + 1);
    const { open } = this;
    const at = this.placeOf(index);
    if (open[at]?.index !== index) return;
    this.dropMessage(open[at].slot);
    if (at === 0) open.shift();
    else open.splice(at, 1);
  }

  /** Like `finish` for the indexes from one up to another, but it takes none of those before them. */
  remove(from: number, to: number): void {
    const start = this.placeOf(from);
    for (const { slot } of this.open.splice(start, this.placeOf(to) - start))
      this.dropMessage(slot);
    const end = Math.min(to - this.nextIndex, this.queuedCount);
    for (let at = Math.max(from - this.nextIndex, 0); at < end; at++) {
      if (this.queue[this.head + at] === GAP) continue;
      this.dropMessage(this.queuedSlot(at));
      this.queue[this.head + at] = GAP;
      this.gapCount++;
    }
    this.trimQueue();
  }

  clear(): void {
    for (const { slot } of this.open.splice(0)) this.dropMessage(slot);
    for (let at = 0; at < this.queuedCount; at++) this.dropMessage(this.queuedSlot(at));
    this.emptyQueue();
  }

  /** For a snapshot to read while this one changes. */
  copy(): Inbox {
    const copy = new Inbox(this.number, this.key, this.isForGroup, this.account, this.table);
    for (const item of this.open) copy.open.push({ ...item });
    copy.nextIndex = this.nextIndex;
    copy.missedCount = this.missedCount;
    copy.drops = this.drops;
    copy.seen = this.seen && new SeenOrigins(this.seen.toStored());
    copy.queue = this.queue.slice(this.head);
    copy.custom = this.custom; // it is only added to
    return copy;
  }

  private trimQueue(): void {
    for (; this.gapCount > 0 && this.queue[this.head] === GAP; this.gapCount--) {
      this.head++;
      this.nextIndex++;
    }
    if (this.head === this.queue.length) this.emptyQueue();
    else if (this.head >= COMPACT_AFTER && this.head >= this.queuedCount / 2) {
      this.queue = this.queue.slice(this.head);
      this.head = 0;
    }
  }

  private emptyQueue(): void {
    this.gapCount = 0;
    this.queue = [];
    this.head = 0;
    this.custom = undefined;
  }

  private dropMessage(slot: number): void {
    if (slot === NO_SLOT) return;
    const size = this.table.sizeOf(slot);
    this.count--;
    this.bytes -= size;
    if (this.table.drop(slot)) this.account.inboxBytes -= size;
  }

  private placeOf(index: number): number {
    const { open } = this;
    // Indexes rise by at least one, and what is finished next is mostly near the front.
    let low = 0;
    let high = Math.min(open.length, index - (open[0]?.index ?? 0));
    while (low < high) {
      const middle = (low + high) >> 1;
      if (open[middle]!.index < index) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  private numberOf(options: DeliveryOptions): number {
    const plainIndex = plainIndexOf(options.qos, options.flag);
    if (options.subscriptionIds.length === 0) return plainIndex;
    const { list, numbers } = (this.custom ??= { list: [], numbers: new Map<string, number>() });
    const name = `${plainIndex} ${options.subscriptionIds.join()}`;
    if (!numbers.has(name)) numbers.set(name, PLAIN_OPTIONS.length + list.push(options) - 1);
    return numbers.get(name)!;
  }
}

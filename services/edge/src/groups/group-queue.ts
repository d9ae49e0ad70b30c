import { Queue } from "@dunlin/runtime";
import type { InboxReader, OpenItem } from "@dunlin/store";
import type { Assignable } from "./rotation.ts";

const MESSAGE_BYTES = 400;
/** The group's record lists each message of its inbox that is unfinished, and must stay small. */
const OPEN_ITEMS_MAX = 16_384;
const PARKED_MAX = 4096;
const PARKED_BYTES_MAX = 16 * 1024 * 1024;

/** One message of a share group, until a member has finished with it. */
export interface GroupMessage extends Assignable {
  /** Set if it lies in the group's inbox. */
  readonly item: OpenItem | undefined;
  /** For a live message, the inbox's revision when it came. Older stored messages go first (P4). */
  readonly afterRevision: number;
}

/** What a group has to assign: messages that came back, its inbox, and live messages. */
export class GroupQueue {
  /** Of the live messages. The rest are bounded by what members may hold. */
  bytes = 0;
  private readonly returned = new Queue<GroupMessage>();
  private readonly live = new Queue<GroupMessage>();
  /** Stored messages that no online member can take. They wait for one who is offline. */
  private readonly parked = new Queue<GroupMessage>();
  private parkedBytes = 0;
  private fromInbox: GroupMessage | undefined;
  /** What the inbox held when we took over is older than any live message. */
  inheritedRevision = 0;
  private peeked: Queue<GroupMessage> | undefined;

  constructor(private readonly reader: InboxReader) {}

  addLive(pending: GroupMessage): void {
    this.live.push(pending);
    this.bytes += MESSAGE_BYTES + pending.message.size;
  }

  giveBack(pending: GroupMessage): void {
    this.returned.push(pending);
  }

  /** For a stored message. Once too many are parked, the rest of the inbox waits behind them. */
  park(pending: GroupMessage): void {
    pending.message = pending.message.detached();
    this.parked.push(pending);
    this.parkedBytes += pending.message.size;
  }

  /** Call when the members or the rules have changed. */
  unpark(): void {
    for (const pending of [...this.returned.takeAll(), ...this.parked.takeAll()])
      this.returned.push({ ...pending, declined: undefined });
    this.parkedBytes = 0;
  }

  peek(): GroupMessage | undefined {
    if (this.returned.length > 0) return (this.peeked = this.returned).peek();
    const stored = (this.fromInbox ??= this.takeFromInbox());
    const live = this.live.peek();
    const revision = Math.max(live?.afterRevision ?? Infinity, this.inheritedRevision);
    const isLiveNext = stored
      ? stored.item!.revision > revision
      : this.isParkingFull || this.reader.hasPassed(revision);
    this.peeked = isLiveNext ? this.live : undefined;
    return isLiveNext ? live : stored;
  }

  /** Removes the message that `peek` just returned. */
  shift(): void {
    const pending = this.peeked?.shift();
    if (pending === undefined) this.fromInbox = undefined;
    else if (this.peeked === this.live) this.bytes -= MESSAGE_BYTES + pending.message.size;
  }

  /** Removes the live QoS 0 messages, and returns how many they were. */
  dropQos0(): number {
    const all = this.live.takeAll();
    this.bytes = 0;
    for (const pending of all) if (pending.message.qos > 0) this.addLive(pending);
    return all.length - this.live.length;
  }

  /** Removes and returns, oldest first, the messages that exist only in memory. */
  takeUnstored(): GroupMessage[] {
    const returned = this.returned.takeAll();
    for (const pending of returned) if (pending.item !== undefined) this.returned.push(pending);
    this.bytes = 0;
    return [...returned.filter((pending) => pending.item === undefined), ...this.live.takeAll()];
  }

  private get isParkingFull(): boolean {
    return this.parked.length >= PARKED_MAX || this.parkedBytes >= PARKED_BYTES_MAX;
  }

  private takeFromInbox(): GroupMessage | undefined {
    if (this.isParkingFull) return undefined;
    if (this.reader.openCount >= OPEN_ITEMS_MAX && !this.reader.hasResends) return undefined;
    for (let taken; (taken = this.reader.take()); this.reader.finish(taken.item)) {
      const { entry, item } = taken;
      if (entry !== undefined) {
        const { message, publisher } = entry;
        return { message, publisher, item, afterRevision: 0, declined: undefined };
      }
    }
    return undefined;
  }
}

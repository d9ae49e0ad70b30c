import type { InboxReader } from "@dunlin/cluster";
import type { Message } from "@dunlin/protocol";
import { Queue } from "@dunlin/runtime";
import type { Assignee, InboxPlace } from "@dunlin/wire";
import type { Assignable } from "./rotation.ts";

const MESSAGE_BYTES = 400;
const PARKED_MAX = 4096;
const PARKED_BYTES_MAX = 16 * 1024 * 1024;

/** One message of a share group, until a member has finished with it. */
export interface GroupMessage extends Assignable {
  /** At QoS 1 and 2, its index in the group's inbox. At QoS 0, that of the first one to follow it (P4). */
  readonly index: number;
  /** Whether a persistent member may read it, for whom it waits if no member online can take it. */
  readonly mayWait: boolean;
  /** Set if an earlier dispatcher had begun to move it to a member's inbox. */
  readonly assignee: Assignee | undefined;
}

/** What a group has to assign: messages that came back, its inbox, and live QoS 0 messages. */
export class GroupQueue {
  /** Of the live messages. The rest are bounded by what members may hold. */
  bytes = 0;
  private readonly returned = new Queue<GroupMessage>();
  /** By index. */
  private readonly live = new Queue<GroupMessage>();
  /** Stored messages that no online member can take. They wait for one who is offline. */
  private readonly parked = new Queue<GroupMessage>();
  private parkedBytes = 0;
  private fromInbox: GroupMessage | undefined;
  private peeked: Queue<GroupMessage> | undefined;

  constructor(
    private readonly reader: Pick<InboxReader, "inbox" | "take" | "headIndex" | "endIndex">,
  ) {}

  get hasWaiting(): boolean {
    return this.parked.length > 0 || this.peek() !== undefined;
  }

  /** No message below this index is still with us. */
  get floorIndex(): number {
    let floor = this.fromInbox?.index ?? this.reader.headIndex;
    for (const queue of [this.returned, this.parked]) {
      for (let at = 0; at < queue.length; at++) floor = Math.min(floor, queue.at(at)!.index);
    }
    return floor;
  }

  /** `after` is where the publisher's last stored message ends. */
  addLive(message: Message, publisher: number, [inbox, after]: InboxPlace): void {
    const index = Math.max(inbox === this.reader.inbox ? after : 0, this.reader.endIndex);
    const pending = {
      message,
      publisher,
      index,
      mayWait: false,
      assignee: undefined,
      declined: undefined,
    };
    this.live.insert(pending, (other) => other.index > index);
    this.bytes += MESSAGE_BYTES + message.size;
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

  takeExpiredParked(nowMs: number): GroupMessage[] {
    const expired: GroupMessage[] = [];
    for (const pending of this.parked.takeAll()) {
      if (pending.message.isExpired(nowMs)) expired.push(pending);
      else this.parked.push(pending);
    }
    for (const { message } of expired) this.parkedBytes -= message.size;
    return expired;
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
    const isLiveNext =
      live !== undefined &&
      (live.index <= (stored?.index ?? this.reader.headIndex) || (!stored && this.isParkingFull));
    this.peeked = isLiveNext ? this.live : undefined;
    return isLiveNext ? live : stored;
  }

  /** Removes the message that `peek` just returned. */
  shift(): void {
    const pending = this.peeked?.shift();
    if (pending === undefined) this.fromInbox = undefined;
    else if (this.peeked === this.live) this.bytes -= MESSAGE_BYTES + pending.message.size;
  }

  /** Removes the messages that exist only in memory. */
  takeLive(): Message[] {
    const returned = this.returned.takeAll();
    for (const pending of returned) if (pending.message.qos > 0) this.returned.push(pending);
    this.bytes = 0;
    const messages = [...returned, ...this.live.takeAll()].map(({ message }) => message);
    return messages.filter(({ qos }) => qos === 0);
  }

  private get isParkingFull(): boolean {
    return this.parked.length >= PARKED_MAX || this.parkedBytes >= PARKED_BYTES_MAX;
  }

  private takeFromInbox(): GroupMessage | undefined {
    const delivery = this.isParkingFull ? undefined : this.reader.take();
    if (delivery === undefined) return undefined;
    const { index, options, parcel, assignee } = delivery;
    const { message, publisher } = parcel!; // a group's messages are never released
    return { message, publisher, index, mayWait: options.flag, assignee, declined: undefined };
  }
}

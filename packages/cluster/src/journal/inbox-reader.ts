import type { Message } from "@dunlin/protocol";
import { Queue } from "@dunlin/runtime";
import type { Delivery } from "@dunlin/wire";
import type { FeedReader, PartitionLink } from "./partition-link.ts";

/** What the owner may send ahead of what has been taken. */
const WINDOW_BYTES_MIN = 256 * 1024;
/** Past this, one run of small messages would keep the owner and us from others for too long. */
const RUN_MESSAGES_MAX = 768;

/** The one reader of an inbox. It gives what is unfinished, in order, whoever owns the partition. */
export class InboxReader implements FeedReader {
  bytesAtHand = 0;
  /** The index of the next message to come from the owner. */
  endIndex = 0;
  private readonly unread = new Queue<Delivery>();
  /** How many at the end of `unread` still lie in the frame that brought them. */
  private attachedCount = 0;
  /** 0 while the owner sends us nothing. */
  private feed = 0;
  private unreturnedCredit = 0;
  private windowBytes = WINDOW_BYTES_MIN;
  /** Whether the last run of deliveries was so large that the window may have cut it short. */
  private wasWindowUsed = false;
  private isStopped = false;

  constructor(
    readonly partition: PartitionLink,
    readonly inbox: number,
    private readonly listener: { onReadable(): void },
    /** The window grows to this for a listener that takes all that it is sent. */
    private readonly windowBytesMax = WINDOW_BYTES_MIN,
  ) {
    this.reattach();
  }

  /** Every message before this index has been taken. */
  get headIndex(): number {
    return this.unread.peek()?.index ?? this.endIndex;
  }

  peek(): Delivery | undefined {
    return this.unread.peek();
  }

  /** Undefined if nothing is at hand; the listener hears when there is. */
  take(): Delivery | undefined {
    if (this.isStopped) return undefined;
    if (this.feed === 0) this.reattach();
    const delivery = this.unread.shift();
    if (delivery === undefined) return undefined;
    this.bytesAtHand -= delivery.cost;
    if (this.wasWindowUsed && this.unread.length === 0) this.widen();
    if ((this.unreturnedCredit += delivery.cost) >= WINDOW_BYTES_MIN / 2) {
      const { inbox, feed, unreturnedCredit: credit } = this;
      this.partition.flow({ name: "credit", inbox, feed, credit });
      this.unreturnedCredit = 0;
    }
    return delivery;
  }

  finish(index: number): void {
    this.partition.finish(this.inbox, index);
  }

  /** The index that the inbox's next message will have, as of the call or later. */
  async locateEnd(): Promise<number> {
    return (await this.partition.command({ name: "locate", inbox: this.inbox })).count;
  }

  /** Lets go of what was sent ahead, and is sent no more until the next `take`. */
  forgetUnread(): void {
    this.endIndex = this.headIndex;
    this.unread.takeAll();
    this.bytesAtHand = 0;
    this.windowBytes = WINDOW_BYTES_MIN;
    if (this.feed === 0) return;
    this.partition.flow({ name: "detach", inbox: this.inbox, feed: this.feed });
    this.partition.removeReader(this.feed);
    this.feed = 0;
  }

  stop(): void {
    this.isStopped = true;
    this.forgetUnread();
  }

  reattach(): void {
    const { partition, inbox, endIndex: from } = this;
    partition.removeReader(this.feed);
    const feed = (this.feed = partition.addReader(this));
    this.unreturnedCredit = 0;
    partition.flow({
      name: "attach",
      inbox,
      feed,
      from,
      credit: this.windowBytes - this.bytesAtHand,
    });
  }

  onDelivery(delivery: Delivery): void {
    this.unread.push(delivery);
    this.attachedCount++;
    this.bytesAtHand += delivery.cost;
    this.endIndex = delivery.index + 1;
  }

  onReached(index: number): void {
    this.endIndex = index;
  }

  onFed(): void {
    this.wasWindowUsed =
      this.bytesAtHand >= this.windowBytes / 2 && this.unread.length < RUN_MESSAGES_MAX;
    this.listener.onReadable();
  }

  detachUnread(detach: (message: Message) => Message): void {
    const { unread } = this;
    for (let at = Math.max(unread.length - this.attachedCount, 0); at < unread.length; at++) {
      const { parcel } = unread.at(at)!;
      if (parcel !== undefined)
        unread.at(at)!.parcel = { ...parcel, message: detach(parcel.message) };
    }
    this.attachedCount = 0;
  }

  private widen(): void {
    const more = Math.min(this.windowBytes, this.windowBytesMax - this.windowBytes);
    this.windowBytes += more;
    this.unreturnedCredit += more;
    this.wasWindowUsed = false;
  }
}

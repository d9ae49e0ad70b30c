import type { Message } from "@dunlin/protocol";
import { Queue, Waiters, type Waiter } from "@dunlin/runtime";
import {
  decodeResults,
  DONE,
  readOutputs,
  RequestWriter,
  type Command,
  type Delivery,
  type Flow,
  type InboxLimits,
  type InboxRecipient,
  type MemberId,
  type Origin,
  type OutputHandler,
  type PartitionNews,
  type Result,
  type Stamp,
} from "@dunlin/wire";
import type { Member } from "../member.ts";

/** A batch goes into one record, so it is ended at about this size. */
const BATCH_BYTES = 64 * 1024;
/** Unanswered, for one partition. Past it, publishers are held up. */
const CREDIT_BYTES = 4 * 1024 * 1024;
/**
 * A recipient adds three bytes to a request, but costs the owner as much as a small message does. So
 * broadcasts have a credit of their own, or everybody would queue behind a second's worth of them.
 */
const BROADCAST_RECIPIENTS_MIN = 32;
const CREDIT_RECIPIENTS = 10_000;

export interface ResultWaiter {
  onResult(result: Result): void;
}

/** What reads a feed. */
export interface FeedReader {
  onDelivery(delivery: Delivery): void;
  onReached(index: number): void;
  /** Called after each run of the two above. */
  onFed(): void;
  /** Lets go of the frame that its unread messages came in. */
  detachUnread(detach: (message: Message) => Message): void;
  /** The partition has a new owner, which knows of no feed. */
  reattach(): void;
}

interface Batch {
  readonly number: number;
  readonly bytes: Buffer;
  readonly waiters: ResultWaiter[];
  /** The recipients of its broadcasts. */
  readonly recipientCount: number;
}

/** This member's requests to one partition, in order and once each, whoever comes to own it. */
export class PartitionLink implements OutputHandler {
  private readonly requests = new RequestWriter();
  private waiters: ResultWaiter[] = [];
  private readonly unanswered = new Queue<Batch>();
  private unansweredBytes = 0;
  private openRecipientCount = 0;
  private unansweredRecipientCount = 0;
  private lastNumber = 0;
  private isSealDue = false;
  private readonly heldUp = new Waiters();
  private readonly readers = new Map<number, FeedReader>();
  private lastFeed = 0;
  private fed = new Set<FeedReader>();
  private owner: MemberId | undefined;
  private term = 0;
  /** Whether the owner is answering with no room to store anything. */
  isStalled = false;

  constructor(
    private readonly cluster: Pick<Member, "scope" | "membership" | "mesh">,
    readonly number: number,
    private readonly limits: InboxLimits,
  ) {}

  /** Whether there is credit for more messages. If not, the waiter is resumed when there is. */
  admits(waiter: Waiter, recipientCount = 1): boolean {
    const isBroadcast = recipientCount >= BROADCAST_RECIPIENTS_MIN;
    const hasRecipients = !isBroadcast || this.unansweredRecipientCount < this.recipientCredit;
    if (this.unansweredBytes < CREDIT_BYTES && hasRecipients) return true;
    this.heldUp.add(waiter);
    return false;
  }

  append(
    message: Message,
    publisher: number,
    origin: Origin | undefined,
    priority: number,
    recipients: readonly InboxRecipient[],
    waiter: ResultWaiter,
    stamp?: Stamp,
  ): void {
    this.open(waiter).append(message, publisher, origin, priority, recipients, stamp);
    if (recipients.length < BROADCAST_RECIPIENTS_MIN) return;
    this.openRecipientCount += recipients.length;
    this.unansweredRecipientCount += recipients.length;
  }

  finish(inbox: number, index: number): void {
    this.open().finish(inbox, index);
  }

  release(inbox: number, index: number): Promise<Result> {
    return new Promise((onResult) => this.open({ onResult }).release(inbox, index));
  }

  retain(key: string, value: Buffer, priority: number): Promise<Result> {
    return new Promise((onResult) => this.open({ onResult }).retain(key, value, priority));
  }

  command(command: Command): Promise<Result> {
    return new Promise((onResult) => this.open({ onResult }).command(command));
  }

  flow(flow: Flow): void {
    this.open().flow(flow);
  }

  /** Returns the id of a new feed. */
  addReader(reader: FeedReader): number {
    this.readers.set(++this.lastFeed, reader);
    return this.lastFeed;
  }

  removeReader(feed: number): void {
    this.readers.delete(feed);
  }

  followRoster(): void {
    const { owner, term } = this.cluster.membership.roster.partitions[this.number]!;
    if (owner === this.owner && term === this.term) return;
    if (this.isStalled) return this.rejoin();
    [this.owner, this.term] = [owner, term];
    if (owner === undefined) return;
    for (let at = 0; at < this.unanswered.length; at++) this.transmit(this.unanswered.at(at)!);
    this.reattachReaders();
  }

  onNews(term: number, news: PartitionNews): void {
    if (term !== this.term) return;
    if (news === "reloading") this.reattachReaders();
    else this.isStalled = news === "stalled";
  }

  receive(term: number, outputs: Buffer): void {
    if (term !== this.term) return;
    readOutputs(outputs, this);
    const { fed } = this;
    if (fed.size === 0) return;
    this.fed = new Set();
    for (const reader of fed) reader.onFed();
    // Later than a dispatcher, which takes its messages in a microtask too.
    queueMicrotask(() => detachUnread(fed));
  }

  onAnswer(number: number, bytes: Buffer): void {
    const batch = this.unanswered.shift();
    if (batch?.number !== number) throw new Error(`the answer to batch ${number} is out of order`);
    this.unansweredBytes -= batch.bytes.length;
    this.unansweredRecipientCount -= batch.recipientCount;
    const results = bytes.length === 0 ? undefined : decodeResults(bytes);
    batch.waiters.forEach((waiter, at) => waiter.onResult(results?.get(at) ?? DONE));
    this.heldUp.resumeWhile(() => this.unansweredBytes < CREDIT_BYTES);
  }

  onDelivery(feed: number, delivery: Delivery): void {
    this.feed(feed)?.onDelivery(delivery);
  }

  onReached(feed: number, index: number): void {
    this.feed(feed)?.onReached(index);
  }

  /** One matcher may own every partition. */
  private get recipientCredit(): number {
    return CREDIT_RECIPIENTS / this.cluster.membership.roster.partitions.length;
  }

  private reattachReaders(): void {
    for (const reader of [...this.readers.values()]) reader.reattach();
  }

  /** The new owner knows nothing of our latest claims, and would let others have those client ids. */
  private rejoin(): void {
    const { scope } = this.cluster;
    if (scope.isOver) return;
    scope.log.warn(
      { partition: this.number },
      "a stalled partition has lost its owner; this process rejoins under a new id",
    );
    scope.end();
  }

  private feed(id: number): FeedReader | undefined {
    const reader = this.readers.get(id);
    if (reader !== undefined) this.fed.add(reader);
    return reader;
  }

  /** The batch, with room for one more request. */
  private open(waiter?: ResultWaiter): RequestWriter {
    const { requests } = this;
    if (requests.size >= BATCH_BYTES) this.seal();
    if (requests.size === 0) {
      const number = ++this.lastNumber;
      const { inboxBytesMax, inboxOverflow } = this.limits;
      const floor = this.unanswered.peek()?.number ?? number;
      requests.begin({ number, floor, inboxBytesMax, inboxOverflow });
    }
    if (waiter !== undefined) this.waiters.push(waiter);
    if (!this.isSealDue) {
      this.isSealDue = true;
      this.cluster.scope.clock.nextTurn(this.endTurn);
    }
    return requests;
  }

  private readonly endTurn = (): void => {
    this.isSealDue = false;
    this.seal();
  };

  private seal(): void {
    const { lastNumber: number, waiters, openRecipientCount: recipientCount } = this;
    const batch = { number, bytes: this.requests.take(), waiters, recipientCount };
    this.openRecipientCount = 0;
    this.waiters = [];
    this.unanswered.push(batch);
    this.unansweredBytes += batch.bytes.length;
    this.transmit(batch);
  }

  private transmit({ bytes }: Batch): void {
    if (this.owner !== undefined)
      this.cluster.mesh.link(this.owner)?.journal(this.number, this.term, bytes);
  }
}

/** The recipients of a broadcast share one copy. */
function detachUnread(readers: Iterable<FeedReader>): void {
  const copies = new Map<Message, Message>();
  const detach = (message: Message): Message => {
    if (!copies.has(message)) copies.set(message, message.detached());
    return copies.get(message)!;
  };
  for (const reader of readers) reader.detachUnread(detach);
}

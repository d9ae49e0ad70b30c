import type { Message } from "@dunlin/protocol";
import { Waiters, type Waiter } from "@dunlin/runtime";
import {
  BatchReader,
  BatchWriter,
  type Frame,
  type InboxPlace,
  type MemberId,
  type RecordHandler,
} from "@dunlin/wire";
import { Channel, CREDIT_BYTES } from "./channel.ts";

export const Outcome = {
  Done: 0,
  /** The receiver has left, or no longer has that group or member. */
  Gone: 1,
  /** The receiver is there but cannot take this message. */
  Declined: 2,
} as const;

/** Told that an edge has the message. */
export interface Receipt {
  release(): void;
}

/** What a member does with the messages that reach it. */
export interface Traffic {
  onPublish(tenant: string, message: Message, nowMs: number): void;
  onShare(group: string, publisher: number, after: InboxPlace, message: Message): void;
  onAssign(from: Link, requestId: number, member: number, message: Message, nowMs: number): void;
  onInboxAssign(
    from: Link,
    requestId: number,
    member: number,
    index: number,
    untilFinished: boolean,
  ): void;
  onJournal(from: MemberId, partition: number, term: number, bytes: Buffer): void;
}

export interface LinkHost {
  readonly bodyBytesMax: number;
  readonly traffic: Traffic;
  nowMs(): number;
  flushSoon(link: Link): void;
  transmit(peer: MemberId, frame: Frame): void;
  onCall(from: Link, requestId: number, call: unknown): void;
}

/** Everything that we send to one peer, as records in one batch for each turn of the event loop. */
export class Link {
  isClosed = false;
  private readonly channel: Channel;
  private readonly batch = new BatchWriter();
  private batchReceipts: Receipt[] = [];
  private isDirty = false;
  private lastRequestId = 0;
  private readonly outcomes = new Map<number, (outcome: number) => void>();
  private readonly answers = new Map<number, (answer: unknown) => void>();
  private readonly heldUp = new Waiters();

  constructor(
    readonly peer: MemberId,
    private readonly host: LinkHost,
  ) {
    const handler: RecordHandler = {
      onPublish: (tenant, message, nowMs) => host.traffic.onPublish(tenant, message, nowMs),
      onShare: (...fields) => host.traffic.onShare(...fields),
      onJournal: (...fields) => host.traffic.onJournal(peer, ...fields),
      onAssign: (...fields) => host.traffic.onAssign(this, ...fields),
      onInboxAssign: (...fields) => host.traffic.onInboxAssign(this, ...fields),
      onOutcome: (requestId, outcome) => resolveWaiter(this.outcomes, requestId, outcome),
      onCall: (requestId, call) => host.onCall(this, requestId, call),
      onAnswer: (requestId, answer) => resolveWaiter(this.answers, requestId, answer),
    };
    this.channel = new Channel({
      bodyBytesMax: host.bodyBytesMax,
      transmit: (frame) => host.transmit(peer, frame),
      deliver: (batch) => new BatchReader(batch, handler, host.nowMs()).readAll(),
    });
  }

  get isIdle(): boolean {
    return this.batch.size === 0 && this.channel.isIdle;
  }

  /** Whether there is credit for more messages. If not, the waiter is resumed when there is. */
  admits(waiter: Waiter): boolean {
    if (this.channel.unacknowledgedBytes < CREDIT_BYTES) return true;
    this.heldUp.add(waiter);
    return false;
  }

  /** A message for the peer's own subscribers. */
  publish(tenant: string, message: Message, receipt: Receipt | undefined): void {
    this.open().publish(tenant, message);
    if (receipt !== undefined) this.batchReceipts.push(receipt);
  }

  /** A QoS 0 message for a share group that the peer dispatches. It follows those stored before `after`. */
  share(group: string, publisher: number, after: InboxPlace, message: Message): void {
    this.open().share(group, publisher, after, message);
  }

  /** Requests to a partition's owner, or its outputs. */
  journal(partition: number, term: number, bytes: Buffer): void {
    this.open().journal(partition, term, bytes);
  }

  /** A group's message for one of its members on the peer. */
  assign(member: number, message: Message, onOutcome: (outcome: number) => void): void {
    this.open().assign(this.track(this.outcomes, onOutcome), member, message);
  }

  /**
   * Like `assign`, for a message that is in the member's inbox at this index. The outcome
   * comes when it has been sent or, with `untilFinished`, acknowledged.
   */
  assignByInbox(
    member: number,
    index: number,
    untilFinished: boolean,
    onOutcome: (outcome: number) => void,
  ): void {
    this.open().inboxAssign(this.track(this.outcomes, onOutcome), member, index, untilFinished);
  }

  /** Resolves when the peer has all that was sent so far, or has left. */
  received(): Promise<void> {
    return new Promise((release) => void (this.mark({ release }) || release()));
  }

  /** Releases the receipt when the peer has all that was sent. False, with no release, if it has. */
  mark(receipt: Receipt): boolean {
    if (this.isClosed || this.isIdle) return false;
    this.open().mark();
    this.batchReceipts.push(receipt);
    return true;
  }

  report(requestId: number, outcome: number): void {
    if (!this.isClosed) this.open().outcome(requestId, outcome);
  }

  /** `onAnswer` gets undefined if the peer leaves first. */
  call(call: unknown, onAnswer: (answer: unknown) => void): void {
    this.open().call(this.track(this.answers, onAnswer), call);
  }

  answer(requestId: number, answer: unknown): void {
    if (!this.isClosed) this.open().answer(requestId, answer);
  }

  receive(frame: Frame): void {
    this.markDirty();
    this.channel.receive(frame);
    this.resumeHeldUp();
  }

  flush(): void {
    this.isDirty = false;
    if (this.isClosed) return;
    this.seal();
    this.channel.flush();
  }

  tick(): void {
    this.channel.tick();
  }

  /** The peer has left the roster. */
  close(): void {
    this.seal();
    this.isClosed = true;
    this.channel.close();
    for (const onOutcome of this.outcomes.values()) onOutcome(Outcome.Gone);
    for (const onAnswer of this.answers.values()) onAnswer(undefined);
    this.outcomes.clear();
    this.answers.clear();
    this.resumeHeldUp();
  }

  private track<T>(waiting: Map<number, T>, waiter: T): number {
    // Ids wrap while they are still small integers to V8.
    do this.lastRequestId = (this.lastRequestId % 0x3fffffff) + 1;
    while (waiting.has(this.lastRequestId));
    waiting.set(this.lastRequestId, waiter);
    return this.lastRequestId;
  }

  /** The batch, with room for one more record. */
  private open(): BatchWriter {
    if (this.batch.size >= this.host.bodyBytesMax / 2) this.seal();
    this.markDirty();
    return this.batch;
  }

  private markDirty(): void {
    if (this.isDirty) return;
    this.isDirty = true;
    this.host.flushSoon(this);
  }

  private seal(): void {
    if (this.batch.size === 0) return;
    const receipts = this.batchReceipts;
    const onReceived = (): void => receipts.forEach((receipt) => receipt.release());
    this.channel.send(this.batch.take(), receipts.length > 0 ? onReceived : undefined);
    this.batchReceipts = [];
  }

  private resumeHeldUp(): void {
    this.heldUp.resumeWhile(() => this.channel.unacknowledgedBytes < CREDIT_BYTES);
  }
}

function resolveWaiter<T>(
  waiting: Map<number, (value: T) => void>,
  requestId: number,
  value: T,
): void {
  const waiter = waiting.get(requestId);
  waiting.delete(requestId);
  waiter?.(value);
}

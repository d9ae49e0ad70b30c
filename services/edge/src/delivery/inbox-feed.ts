import { InboxReader } from "@dunlin/cluster";
import { deferred, Queue, type Deferred } from "@dunlin/runtime";
import { INBOX_PACKET_IDS, StoreRefusal } from "@dunlin/store";
import { decodeTrace, type Spans } from "@dunlin/telemetry";
import { Status, type Delivery, type SessionState } from "@dunlin/wire";
import type { Journals } from "../journal/journals.ts";
import type { DeliveryObserver, Disposition } from "../observe/delivery-observer.ts";
import type { DropReason } from "../observe/drop-reason.ts";
import { TracedDelivery } from "../observe/traced-delivery.ts";
import type { Deliveries } from "./deliveries.ts";
import type { GroupDelivery } from "./group-delivery.ts";
import type { Source } from "./source.ts";
import type { Transfer, Transfers } from "./transfers.ts";

/** Twice what a publisher may have unanswered. With less, it would outrun the fastest subscriber. */
const WINDOW_BYTES_MAX = 2 * 1024 * 1024;

export interface InboxFeedDeps {
  readonly spans: Spans;
  readonly journals: Pick<Journals, "of">;
  readonly transfers: Transfers;
}

export interface InboxOwner {
  readonly sessionKey: string;
  readonly deliveries: Deliveries;
  readonly isInboxHeld: boolean;
}

interface InboxAssignment {
  readonly index: number;
  readonly delivery: GroupDelivery;
}

/** Delivers a persistent session's inbox at its client's pace. */
export class InboxFeed implements Source, Transfer {
  readonly reader: InboxReader;
  /** Group messages that came through the inbox, whose dispatchers wait to hear of them. */
  private assignments:
    { unsent: Queue<InboxAssignment>; unfinished: Queue<InboxAssignment> } | undefined;
  /** The indexes of the QoS 2 messages under way, for those assignments. */
  private unfinished: Set<number> | undefined;
  private awaited: { index: number; passed: Deferred<void> } | undefined;
  /** Live messages that were waiting when stored ones came may be older, so they go first (P4). */
  private liveCountBefore = 0;

  constructor(
    private readonly deps: InboxFeedDeps,
    private readonly owner: InboxOwner,
    private readonly stored: Pick<SessionState, "inbox" | "sentBefore" | "unsureBefore">,
  ) {
    const partition = deps.journals.of(owner.sessionKey);
    this.reader = new InboxReader(partition, stored.inbox, this, WINDOW_BYTES_MAX);
  }

  /** Every message below this index has been sent, on this connection or an earlier one. */
  get sentBefore(): number {
    return Math.max(this.stored.sentBefore, this.reader.headIndex);
  }

  onReadable(): void {
    this.liveCountBefore = this.owner.deliveries.backlog?.addedCount ?? 0;
    this.owner.deliveries.pump();
    this.onProgress();
  }

  giveUp(): void {
    this.reader.forgetUnread();
  }

  sendNext(nowMs: number): boolean {
    const { deliveries, isInboxHeld } = this.owner;
    const mayGo = (deliveries.backlog?.leftCount ?? 0) >= this.liveCountBefore && !isInboxHeld;
    const delivery = mayGo && deliveries.hasRoom(1) ? this.reader.take() : undefined;
    if (delivery === undefined) {
      this.deps.transfers.hold(this, this.reader.bytesAtHand);
      return false;
    }
    this.deps.transfers.release(this); // or the outbox would count a large message again
    this.send(delivery, nowMs);
    this.onProgress();
    return true;
  }

  dropExpired(nowMs: number): void {
    for (let next; (next = this.reader.peek())?.parcel?.message.isExpired(nowMs);) {
      // One that the client may have needs a PUBREL, and so room in its window.
      if (next.options.qos === 2 && this.mayHave(next.index)) break;
      this.send(this.reader.take()!, nowMs);
      this.onProgress();
    }
  }

  /** Resolves when all that the inbox holds now has been sent. One caller at a time. */
  async caughtUp(): Promise<void> {
    const index = await this.reader.locateEnd();
    if (this.reader.headIndex >= index) return;
    this.awaited = { index, passed: deferred() };
    await this.awaited.passed.promise;
  }

  onAssign(delivery: GroupDelivery, index: number, untilFinished: boolean): void {
    this.assignments ??= { unsent: new Queue(), unfinished: new Queue() };
    this.assignments[untilFinished ? "unfinished" : "unsent"].push({ index, delivery });
    this.onProgress();
  }

  close(): void {
    this.reader.stop();
    this.deps.transfers.release(this);
    for (const queue of Object.values<Queue<InboxAssignment>>(this.assignments ?? {})) {
      for (const { delivery } of queue.takeAll()) delivery.onUnsent("disconnected");
    }
  }

  async markReleased(index: number): Promise<void> {
    const { status } = await this.reader.partition.release(this.reader.inbox, index);
    if (status === Status.Refused) throw new StoreRefusal("there is no room to store a PUBREC");
  }

  finish(index: number): void {
    this.reader.finish(index);
    if (this.unfinished?.delete(index)) this.onProgress();
  }

  /** Whether an earlier connection may have sent it. */
  private mayHave(index: number): boolean {
    return index < this.stored.sentBefore || index < this.stored.unsureBefore;
  }

  private send(delivery: Delivery, nowMs: number): void {
    const { deliveries } = this.owner;
    const { index, options, parcel } = delivery;
    const packetId = (index % INBOX_PACKET_IDS) + 1;
    const mayHaveIt = this.mayHave(index);
    const observer = this.observerFor(delivery);
    if (options.qos === 2) (this.unfinished ??= new Set()).add(index);
    if (parcel === undefined) return deliveries.release(packetId, observer);
    const obstacle = this.publish(delivery, packetId, mayHaveIt, nowMs);
    if (obstacle === undefined) return deliveries.expect(packetId, options.qos, observer);
    if (obstacle === "not_authorized") deliveries.withhold(parcel.message.topic, observer);
    else deliveries.drop(obstacle, observer);
    // A client that has this id and never saw it released would take its next use for a repeat.
    if (options.qos === 2 && mayHaveIt) deliveries.release(packetId, observer);
    else observer.onFinished();
  }

  private publish(
    { index, options, parcel }: Delivery,
    packetId: number,
    dup: boolean,
    nowMs: number,
  ): DropReason | undefined {
    const { deliveries } = this.owner;
    const { message } = parcel!;
    const { qos, flag: retain, subscriptionIds } = options;
    if (!deliveries.mayReceive(message.topic)) return "not_authorized";
    // Expiry does not apply once a QoS 2 delivery has begun [MQTT5-4.3.3-7].
    if (message.isExpired(nowMs) && !(qos === 2 && index < this.stored.sentBefore))
      return "expired";
    if (!deliveries.sink.publish(message, qos, retain, packetId, dup, subscriptionIds, nowMs))
      return "too_large";
    if (message.retain) deliveries.onRetained?.(message);
    return undefined;
  }

  private observerFor({ index, options, parcel }: Delivery): DeliveryObserver {
    const observer = new InboxDelivery(this, index);
    if (parcel?.message.trace === undefined) return observer;
    const { topic, trace } = parcel.message;
    const traced = { topic, client: this.owner.deliveries, qos: options.qos };
    return new TracedDelivery(this.deps.spans, decodeTrace(trace), traced, observer);
  }

  /** Tells those who wait for a message to be sent or finished. */
  private onProgress(): void {
    const { headIndex } = this.reader;
    if (this.awaited !== undefined && headIndex >= this.awaited.index) {
      this.awaited.passed.resolve();
      this.awaited = undefined;
    }
    if (this.assignments === undefined) return;
    const { unsent, unfinished } = this.assignments;
    while ((unsent.peek()?.index ?? Infinity) < headIndex) unsent.shift()!.delivery.onFinished();
    for (const assignment of unfinished.takeAll()) {
      const { index, delivery } = assignment;
      if (index >= headIndex || this.unfinished?.has(index)) unfinished.push(assignment);
      else delivery.onFinished();
    }
  }
}

class InboxDelivery implements DeliveryObserver {
  constructor(
    private readonly feed: InboxFeed,
    private readonly index: number,
  ) {}

  onReceived(): Promise<void> {
    return this.feed.markReleased(this.index);
  }

  onFinished(): void {
    this.feed.finish(this.index);
  }

  onUnsent(): Disposition {
    return "dropped";
  }

  onInterrupted(): Disposition {
    return "requeued";
  }
}

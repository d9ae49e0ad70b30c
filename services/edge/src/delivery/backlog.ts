import { ProtocolError, ReasonCode, type Message, type QoS } from "@dunlin/protocol";
import { Queue } from "@dunlin/runtime";
import type { DeliveryObserver } from "../observe/delivery-observer.ts";
import type { DropReason } from "../observe/drop-reason.ts";
import type { Subscriber } from "../routing/subscriber.ts";
import { QUEUE_ENTRY_BYTES, type Backlogged, type Budget, type QueuedMessage } from "./budget.ts";
import type { Source } from "./source.ts";

interface Waiting {
  readonly queued: QueuedMessage;
  readonly qos: QoS;
  readonly retain: boolean;
  readonly subscriptionIds: readonly number[];
  readonly observer: DeliveryObserver | undefined;
}

export interface BacklogOwner {
  hasRoom(qos: QoS): boolean;
  mayReceive(topic: string): boolean;
  withhold(topic: string, observer: DeliveryObserver | undefined): void;
  readonly sendLive: Subscriber["offer"];
  drop(reason: DropReason, observer: DeliveryObserver | undefined): void;
  fail(cause: unknown): void;
}

/** Live messages that wait for a client's socket to drain or its Receive Maximum to allow them. */
export class Backlog implements Source, Backlogged {
  bytes = 0;
  /** How many messages have ever been queued, and how many of those have left. */
  addedCount = 0;
  leftCount = 0;
  private readonly waiting = new Queue<Waiting>();

  constructor(
    private readonly budget: Budget,
    private readonly bytesMax: number,
    private readonly deliveries: BacklogOwner,
  ) {}

  isFullFor(message: Message): boolean {
    return this.bytes > 0 && this.bytes + bytesOf(message) > this.bytesMax;
  }

  /** Returns whether the message was queued. */
  add(
    message: Message,
    qos: QoS,
    retain: boolean,
    subscriptionIds: readonly number[],
    observer: DeliveryObserver | undefined,
  ): boolean {
    const { budget } = this;
    if (this.isFullFor(message) && !observer?.isForGroup) {
      this.deliveries.drop("queue_full", observer);
      if (qos > 0) this.giveUp("more is waiting for the client than max-queued-bytes allows");
      return false;
    }
    this.waiting.push({ queued: budget.add(message), qos, retain, subscriptionIds, observer });
    if (this.bytes === 0) budget.backlogs.add(this);
    this.bytes += bytesOf(message);
    this.addedCount++;
    budget.enforce();
    return true;
  }

  sendNext(nowMs: number): boolean {
    const { deliveries } = this;
    const next = this.waiting.peek();
    if (next === undefined || !deliveries.hasRoom(next.qos)) return false;
    this.remove(this.waiting.shift()!);
    const { queued, qos, retain, subscriptionIds, observer } = next;
    // The rules may have changed while it waited.
    if (!deliveries.mayReceive(queued.message.topic))
      deliveries.withhold(queued.message.topic, observer);
    else deliveries.sendLive(queued.message, qos, retain, subscriptionIds, observer, nowMs);
    return true;
  }

  dropExpired(nowMs: number): void {
    while (this.waiting.peek()?.queued.message.isExpired(nowMs))
      this.discard(this.waiting.shift()!, "expired");
  }

  freeMemory(): void {
    const isDroppable = ({ qos, observer }: Waiting): boolean => qos === 0 && !observer?.isForGroup;
    for (const each of this.waiting.takeAll()) {
      if (!isDroppable(each)) this.waiting.push(each);
      else this.discard(each, "edge_budget");
    }
    if (this.bytes > 0)
      this.giveUp("the edge is out of queue memory, and this client is far behind");
  }

  close(): void {
    for (const each of this.waiting.takeAll()) this.discard(each, "disconnected");
  }

  private discard(waiting: Waiting, reason: DropReason): void {
    this.remove(waiting);
    this.deliveries.drop(reason, waiting.observer);
  }

  private remove({ queued }: Waiting): void {
    this.budget.remove(queued);
    this.bytes -= bytesOf(queued.message);
    this.leftCount++;
    if (this.bytes === 0) this.budget.backlogs.delete(this);
  }

  private giveUp(cause: string): void {
    this.deliveries.fail(new ProtocolError(ReasonCode.QuotaExceeded, cause));
  }
}

function bytesOf(message: Message): number {
  return QUEUE_ENTRY_BYTES + message.size;
}

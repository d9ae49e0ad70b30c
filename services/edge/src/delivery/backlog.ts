import { ProtocolError, ReasonCode, type Message, type QoS } from "@dunlin/protocol";
import { Queue } from "@dunlin/runtime";
import type { DeliveryObserver } from "../observe/delivery-observer.ts";
import type { Session } from "../session/session.ts";
import type { Broker } from "../wiring.ts";
import { PLACE_BYTES, type Backlogged, type Kept } from "./budget.ts";
import type { Source } from "./deliveries.ts";

interface Waiting {
  readonly kept: Kept;
  readonly qos: QoS;
  readonly retain: boolean;
  readonly subscriptionIds: readonly number[];
  readonly observer: DeliveryObserver | undefined;
}

/** Live messages that wait for a client's socket to drain or its Receive Maximum to allow them. */
export class Backlog implements Source, Backlogged {
  bytes = 0;
  /** How many messages have ever been queued, and how many of those have left. */
  addedCount = 0;
  leftCount = 0;
  private readonly waiting = new Queue<Waiting>();

  constructor(
    private readonly broker: Broker,
    private readonly client: Session,
  ) {}

  /** Returns whether the message was queued. */
  add(
    message: Message,
    qos: QoS,
    retain: boolean,
    subscriptionIds: readonly number[],
    observer: DeliveryObserver | undefined,
  ): boolean {
    const { budget, limits } = this.broker;
    if (
      this.bytes > 0 &&
      this.bytes + bytesOf(message) > limits.outboxBytesMax &&
      !observer?.isForGroup
    ) {
      this.client.deliveries.drop("queue_full", observer);
      if (qos > 0) this.giveUp("more is waiting for the client than max-queued-bytes allows");
      return false;
    }
    this.waiting.push({ kept: budget.keep(message), qos, retain, subscriptionIds, observer });
    if (this.bytes === 0) budget.backlogs.add(this);
    this.bytes += bytesOf(message);
    this.addedCount++;
    budget.enforce();
    return true;
  }

  sendNext(nowMs: number): boolean {
    const { deliveries } = this.client;
    const next = this.waiting.peek();
    if (next === undefined || !deliveries.hasRoom(next.qos)) return false;
    this.letGo(this.waiting.shift()!);
    const { kept, qos, retain, subscriptionIds, observer } = next;
    // The rules may have changed while it waited.
    if (!deliveries.mayReceive(kept.message.topic))
      deliveries.withhold(kept.message.topic, observer);
    else deliveries.sendLive(kept.message, qos, retain, subscriptionIds, observer, nowMs);
    return true;
  }

  shed(): void {
    const isSpare = ({ qos, observer }: Waiting): boolean => qos === 0 && !observer?.isForGroup;
    for (const each of this.waiting.takeAll()) {
      if (!isSpare(each)) this.waiting.push(each);
      else this.discard(each, "edge_budget");
    }
    if (this.bytes > 0)
      this.giveUp("the edge is out of queue memory, and this client is far behind");
  }

  close(): void {
    for (const each of this.waiting.takeAll()) this.discard(each, "disconnected");
  }

  private discard(waiting: Waiting, reason: "edge_budget" | "disconnected"): void {
    this.letGo(waiting);
    this.client.deliveries.drop(reason, waiting.observer);
  }

  private letGo({ kept }: Waiting): void {
    this.broker.budget.letGo(kept);
    this.bytes -= bytesOf(kept.message);
    this.leftCount++;
    if (this.bytes === 0) this.broker.budget.backlogs.delete(this);
  }

  private giveUp(cause: string): void {
    this.client.connection.fail(new ProtocolError(ReasonCode.QuotaExceeded, cause));
  }
}

function bytesOf(message: Message): number {
  return PLACE_BYTES + message.size;
}

import { deferred, Queue, type Deferred } from "@dunlin/runtime";
import {
  InboxReader,
  type InboxEntry,
  type InboxProgress,
  type OpenItem,
  type Taken,
} from "@dunlin/store";
import type { FormatError } from "@dunlin/wire";
import type { DeliveryObserver, Fate } from "../observe/delivery-observer.ts";
import type { DropReason } from "../observe/drops.ts";
import { TracedDelivery } from "../observe/traced-delivery.ts";
import type { StoredSession } from "../session/checkpoints.ts";
import type { Session } from "../session/session.ts";
import type { Broker } from "../wiring.ts";
import type { Source } from "./deliveries.ts";
import type { GroupDelivery } from "./group-delivery.ts";
import { InboxPacketIds, packetIdOf } from "./inbox-packet-ids.ts";
import type { Transfer } from "./transfers.ts";

interface InboxAssignment {
  readonly revision: number;
  readonly deal: GroupDelivery;
}

/** Delivers a persistent session's inbox at its client's pace. */
export class InboxFeed implements Source, Transfer {
  readonly reader: InboxReader;
  readonly packetIds: InboxPacketIds;
  /** Group messages that came through the inbox, whose dispatchers wait to hear of them. */
  private deals: { unsent: Queue<InboxAssignment>; unfinished: Queue<InboxAssignment> } | undefined;
  private awaited: { revision: number; passed: Deferred<void> } | undefined;
  /** Live messages that were waiting when a batch was read may be older, so they go first (P4). */
  private liveCountBefore = 0;

  constructor(
    private readonly broker: Broker,
    private readonly client: Session,
    private readonly stored: StoredSession,
    progress: InboxProgress,
  ) {
    this.reader = new InboxReader(
      broker.node.scope,
      broker.store.inboxes,
      client.inbox!,
      progress,
      this,
    );
    this.packetIds = new InboxPacketIds(this.reader, progress, (onSaved) => {
      void client.after(stored.save(), () => {
        onSaved();
        client.deliveries.pump();
      });
    });
  }

  onReadable(): void {
    this.liveCountBefore = this.client.deliveries.backlog?.addedCount ?? 0;
    this.client.deliveries.pump();
  }

  onUnreadable(error: FormatError): void {
    this.client.connection.fail(error);
  }

  giveUp(): void {
    this.reader.forgetUnread();
  }

  sendNext(nowMs: number): boolean {
    const didSend = this.sendIfRoom(nowMs);
    if (!didSend) this.broker.transfers.hold(this, this.reader.bytesAtHand);
    return didSend;
  }

  private sendIfRoom(nowMs: number): boolean {
    const { deliveries } = this.client;
    if ((deliveries.backlog?.leftCount ?? 0) < this.liveCountBefore) return false;
    if (!deliveries.hasRoom(1) || this.client.isInboxHeld) return false;
    const taken = this.reader.take(this.packetIds);
    if (taken !== undefined) {
      this.broker.transfers.release(this); // or the outbox would count a large message again
      this.stored.saveSoon();
      this.send(taken, nowMs);
    }
    this.settleAssignments();
    if (this.awaited !== undefined && this.reader.hasPassed(this.awaited.revision)) {
      this.awaited.passed.resolve();
      this.awaited = undefined;
    }
    return taken !== undefined;
  }

  /** Resolves when all that the inbox holds now has been sent. One caller at a time. */
  async caughtUp(): Promise<void> {
    if (this.reader.isCaughtUp) return;
    const revision = await this.broker.store.lastInboxRevision();
    if (this.reader.hasPassed(revision)) return;
    this.awaited = { revision, passed: deferred() };
    await this.awaited.passed.promise;
  }

  onAssign(deal: GroupDelivery, revision: number, untilFinished: boolean): void {
    this.deals ??= { unsent: new Queue(), unfinished: new Queue() };
    this.deals[untilFinished ? "unfinished" : "unsent"].push({ revision, deal });
    this.reader.grew(revision);
    this.settleAssignments();
  }

  close(): void {
    this.reader.stop();
    this.broker.transfers.release(this);
    for (const queue of Object.values<Queue<InboxAssignment>>(this.deals ?? {})) {
      for (const { deal } of queue.takeAll()) deal.onUnsent("disconnected");
    }
  }

  private send({ item, entry, wasSent }: Taken, nowMs: number): void {
    const { deliveries } = this.client;
    const packetId = packetIdOf(item.index);
    const observer = this.observerFor(item, entry);
    if (entry !== undefined && item.stage === "sent") {
      const obstacle = this.publish(entry, packetId, wasSent, nowMs);
      if (obstacle === undefined) return deliveries.expect(packetId, entry.qos, observer);
      if (obstacle === "not_authorized") deliveries.withhold(entry.message.topic, observer);
      else deliveries.drop(obstacle, observer);
    }
    // A client that has this id and never saw it released would take its next use for a repeat.
    if (item.qos === 2 && wasSent !== "no") deliveries.release(packetId, observer);
    else observer.onFinished();
  }

  private publish(
    entry: InboxEntry,
    packetId: number,
    wasSent: Taken["wasSent"],
    nowMs: number,
  ): DropReason | undefined {
    const { deliveries, outbox } = this.client;
    const { message, qos, retain, subscriptionIds } = entry;
    if (!deliveries.mayReceive(message.topic)) return "not_authorized";
    // Expiry does not apply once a QoS 2 delivery has begun [MQTT5-4.3.3-7].
    if (message.isExpired(nowMs) && !(qos === 2 && wasSent === "yes")) return "expired";
    const dup = wasSent !== "no";
    if (!outbox.publish(message, qos, retain, packetId, dup, subscriptionIds, nowMs))
      return "too_large";
    if (message.retain) deliveries.onRetained?.(message);
    return undefined;
  }

  private observerFor(item: OpenItem, entry: InboxEntry | undefined): DeliveryObserver {
    const observer = new InboxDelivery(this, item);
    if (entry?.message.trace === undefined) return observer;
    const { clientId, subscriptions } = this.client;
    const to = { clientId, filter: subscriptions.textFor(entry.message.topic), qos: entry.qos };
    return new TracedDelivery(this.broker.node.spans, entry.message, to, observer);
  }

  markReleased(item: OpenItem): Promise<void> {
    item.stage = "released";
    return this.stored.save();
  }

  finish(item: OpenItem): void {
    this.reader.finish(item);
    this.stored.saveSoon();
    this.settleAssignments();
  }

  private settleAssignments(): void {
    if (this.deals === undefined) return;
    settleBefore(this.deals.unsent, this.reader.headRevision);
    settleBefore(this.deals.unfinished, this.reader.floor.revision);
  }
}

function settleBefore(deals: Queue<InboxAssignment>, revision: number): void {
  while ((deals.peek()?.revision ?? Infinity) < revision) deals.shift()!.deal.onFinished();
}

class InboxDelivery implements DeliveryObserver {
  constructor(
    private readonly feed: InboxFeed,
    private readonly item: OpenItem,
  ) {}

  onReceived(): Promise<void> {
    return this.feed.markReleased(this.item);
  }

  onFinished(): void {
    this.feed.finish(this.item);
  }

  onUnsent(): Fate {
    return "lost";
  }

  onInterrupted(): Fate {
    return "kept";
  }
}

import { deferred, Queue, type Deferred, type Scope } from "@dunlin/runtime";
import {
  InboxReader,
  type InboxEntry,
  type OpenItem,
  type SessionState,
  type Store,
  type Taken,
} from "@dunlin/store";
import type { Spans } from "@dunlin/telemetry";
import type { FormatError } from "@dunlin/wire";
import type { DeliveryObserver, Disposition } from "../observe/delivery-observer.ts";
import type { DropReason } from "../observe/drop-reason.ts";
import { TracedDelivery } from "../observe/traced-delivery.ts";
import type { Deliveries } from "./deliveries.ts";
import type { GroupDelivery } from "./group-delivery.ts";
import { InboxPacketIds, packetIdOf } from "./inbox-packet-ids.ts";
import type { Inboxes } from "./inboxes.ts";
import type { Checkpointer, Source } from "./source.ts";
import type { Transfer, Transfers } from "./transfers.ts";

export interface InboxFeedDeps {
  readonly scope: Scope;
  readonly spans: Spans;
  readonly store: Pick<Store, "inboxes" | "lastInboxRevision">;
  readonly inboxes: Pick<Inboxes, "readers" | "drainWriters">;
  readonly transfers: Transfers;
}

export interface InboxOwner {
  readonly deliveries: Deliveries;
  readonly isInboxHeld: boolean;
  /** A filter that matches the topic, to name in a trace. */
  filterFor(topic: string): string | undefined;
}

interface InboxAssignment {
  readonly revision: number;
  readonly delivery: GroupDelivery;
}

/** Delivers a persistent session's inbox at its client's pace. */
export class InboxFeed implements Source, Transfer {
  readonly reader: InboxReader;
  readonly packetIds: InboxPacketIds;
  /** Group messages that came through the inbox, whose dispatchers wait to hear of them. */
  private assignments:
    { unsent: Queue<InboxAssignment>; unfinished: Queue<InboxAssignment> } | undefined;
  private awaited: { revision: number; passed: Deferred<void> } | undefined;
  /** Live messages that were waiting when a batch was read may be older, so they go first (P4). */
  private liveCountBefore = 0;

  constructor(
    private readonly deps: InboxFeedDeps,
    private readonly owner: InboxOwner,
    private readonly checkpoints: Checkpointer,
    { inbox, progress }: Pick<SessionState, "inbox" | "progress">,
  ) {
    const { deliveries } = owner;
    this.reader = new InboxReader(deps.scope, deps.store.inboxes, inbox, progress, this);
    deps.inboxes.readers.set(inbox, this.reader);
    this.packetIds = new InboxPacketIds(this.reader, progress, (onSaved) => {
      checkpoints
        .save()
        .then(onSaved)
        .then(
          () => deliveries.pump(),
          (error: unknown) => deliveries.fail(error),
        );
    });
  }

  /** Call once a route to this edge is announced: a write begun before that will not tell us. */
  async catchUpWithWriters(): Promise<void> {
    await this.deps.inboxes.drainWriters(this.reader.inbox);
    this.reader.recheck();
  }

  onReadable(): void {
    this.liveCountBefore = this.owner.deliveries.backlog?.addedCount ?? 0;
    this.owner.deliveries.pump();
  }

  onUnreadable(error: FormatError): void {
    this.owner.deliveries.fail(error);
  }

  giveUp(): void {
    this.reader.forgetUnread();
  }

  sendNext(nowMs: number): boolean {
    const didSend = this.sendIfRoom(nowMs);
    if (!didSend) this.deps.transfers.hold(this, this.reader.bytesAtHand);
    return didSend;
  }

  private sendIfRoom(nowMs: number): boolean {
    const { deliveries } = this.owner;
    if ((deliveries.backlog?.leftCount ?? 0) < this.liveCountBefore) return false;
    if (!deliveries.hasRoom(1) || this.owner.isInboxHeld) return false;
    const taken = this.reader.take(this.packetIds);
    if (taken !== undefined) {
      this.deps.transfers.release(this); // or the outbox would count a large message again
      this.checkpoints.saveSoon();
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
    const revision = await this.deps.store.lastInboxRevision();
    if (this.reader.hasPassed(revision)) return;
    this.awaited = { revision, passed: deferred() };
    await this.awaited.passed.promise;
  }

  onAssign(delivery: GroupDelivery, revision: number, untilFinished: boolean): void {
    this.assignments ??= { unsent: new Queue(), unfinished: new Queue() };
    this.assignments[untilFinished ? "unfinished" : "unsent"].push({ revision, delivery });
    this.reader.grew(revision);
    this.settleAssignments();
  }

  close(): void {
    this.reader.stop();
    this.deps.inboxes.readers.delete(this.reader.inbox);
    this.deps.transfers.release(this);
    for (const queue of Object.values<Queue<InboxAssignment>>(this.assignments ?? {})) {
      for (const { delivery } of queue.takeAll()) delivery.onUnsent("disconnected");
    }
  }

  private send({ item, entry, wasSent }: Taken, nowMs: number): void {
    const { deliveries } = this.owner;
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
    const { deliveries } = this.owner;
    const { message, qos, retain, subscriptionIds } = entry;
    if (!deliveries.mayReceive(message.topic)) return "not_authorized";
    // Expiry does not apply once a QoS 2 delivery has begun [MQTT5-4.3.3-7].
    if (message.isExpired(nowMs) && !(qos === 2 && wasSent === "yes")) return "expired";
    const dup = wasSent !== "no";
    if (!deliveries.sink.publish(message, qos, retain, packetId, dup, subscriptionIds, nowMs))
      return "too_large";
    if (message.retain) deliveries.onRetained?.(message);
    return undefined;
  }

  private observerFor(item: OpenItem, entry: InboxEntry | undefined): DeliveryObserver {
    const observer = new InboxDelivery(this, item);
    if (entry?.message.trace === undefined) return observer;
    const { clientId } = this.owner.deliveries;
    const to = { clientId, filter: this.owner.filterFor(entry.message.topic), qos: entry.qos };
    return new TracedDelivery(this.deps.spans, entry.message, to, observer);
  }

  markReleased(item: OpenItem): Promise<void> {
    item.stage = "released";
    return this.checkpoints.save();
  }

  finish(item: OpenItem): void {
    this.reader.finish(item);
    this.checkpoints.saveSoon();
    this.settleAssignments();
  }

  private settleAssignments(): void {
    if (this.assignments === undefined) return;
    const { unsent, unfinished } = this.assignments;
    const { headRevision } = this.reader;
    while ((unsent.peek()?.revision ?? Infinity) < headRevision)
      unsent.shift()!.delivery.onFinished();
    if (unfinished.length === 0) return;
    // A batch keeps one assignment for each unacknowledged message, so a stuck one blocks no other.
    const openCounts = this.reader.openCountsByRevision();
    for (const assignment of unfinished.takeAll()) {
      const openCount = openCounts.get(assignment.revision) ?? 0;
      openCounts.set(assignment.revision, openCount - 1);
      if (assignment.revision >= headRevision || openCount > 0) unfinished.push(assignment);
      else assignment.delivery.onFinished();
    }
  }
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

  onUnsent(): Disposition {
    return "dropped";
  }

  onInterrupted(): Disposition {
    return "requeued";
  }
}

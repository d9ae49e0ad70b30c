import { Outcome } from "@dunlin/cluster";
import type { Message } from "@dunlin/protocol";
import type { Assignee, InboxReader } from "@dunlin/store";
import { keys, type GroupName } from "@dunlin/wire";
import type { Broker } from "../broker.ts";
import { Attribute } from "../observing/attributes.ts";
import type { DropReason } from "../observing/drops.ts";
import { idsOf, lowerQos } from "../routing/recipient.ts";
import type { GroupQueue, Job } from "./group-queue.ts";
import type { Rotation, Seat } from "./rotation.ts";
import type { StoredGroup } from "./stored-group.ts";

/** How long a recall waits for members to finish what they hold. */
const SETTLE_MS_MAX = 2000;
const SETTLE_POLL_MS = 10;

export interface Table {
  readonly name: GroupName;
  readonly queue: GroupQueue;
  readonly rotation: Rotation;
  readonly reader: InboxReader;
  readonly stored: StoredGroup;
  /** Members have changed, or room has come free. */
  onChange(): void;
}

/** Deals a group's messages to members with room, and holds each until its member is done (P8). */
export class Dealer {
  /** Jobs that are with a member, oldest first. */
  private readonly dealt = new Map<Job, Seat>();
  /** Moves that are not yet in their members' inboxes. */
  private readonly moves = new Set<Promise<void>>();

  constructor(
    private readonly broker: Broker,
    private readonly table: Table,
  ) {}

  dealAll(): void {
    const { queue, rotation, stored } = this.table;
    const nowMs = Date.now();
    for (let job; (job = queue.peek()) !== undefined; queue.shift()) {
      const { message, item } = job;
      if (item !== undefined && typeof item.stage === "object") {
        this.move(job, item.stage, undefined); // an earlier dispatcher had begun it
      } else if (message.isExpired(nowMs)) {
        this.drop(job, "expired");
      } else {
        const seat = rotation.choose(job);
        if (seat !== undefined) this.deal(job, seat, nowMs);
        // The last member can leave in the midst of this, and the dispatcher then sees to the rest.
        else if (rotation.size === 0 || rotation.hasCandidate(job)) return;
        else if (item !== undefined) queue.park(job);
        else this.drop(job, "no_member_can_take_it");
        stored.saveSoon();
      }
    }
  }

  /** For a group that is closing. Resolves when each job is finished, or back in the queue. */
  async recall(): Promise<void> {
    await this.broker.node.scope.waitWhile(
      () => this.dealt.size > 0,
      SETTLE_MS_MAX,
      SETTLE_POLL_MS,
    );
    for (const [job, seat] of this.dealt) this.reclaim(job, seat);
    await Promise.all(this.moves);
  }

  private finish({ item }: Job): void {
    if (item === undefined) return;
    this.table.reader.finish(item);
    this.table.stored.saveSoon();
  }

  /** Takes a job back from a member that will not finish it with us. */
  private reclaim(job: Job, seat: Seat): void {
    this.dealt.delete(job);
    // It may be under way, and then no other member may have it [MQTT5-4.8.2-5].
    if (lowerQos(job.message.qos, seat.member.qos) < 2) this.table.queue.giveBack(job);
    else if (this.broker.node.membership.has(seat.edge)) this.finish(job);
    else this.drop(job, "disconnected");
  }

  private drop(job: Job, reason: DropReason): void {
    this.broker.drops.count(reason, this.table.name);
    this.traced(job.message, undefined, reason);
    this.finish(job);
  }

  /** Records the choice if the message is traced, and returns it at that place in its trace. */
  private traced(message: Message, seat: Seat | undefined, error?: DropReason): Message {
    if (message.trace === undefined) return message;
    const { shareName, filter } = this.table.name;
    const span = this.broker.node.spans.begin(message.trace, "dispatch", "internal", {
      [Attribute.shareName]: shareName,
      [Attribute.filter]: filter,
      ...(seat && { [Attribute.clientId]: seat.member.clientId }),
    });
    span.end(error);
    return message.tracedAt(span.trace);
  }

  private deal(job: Job, seat: Seat, nowMs: number): void {
    const message = this.traced(job.message, seat);
    const { id, inbox, subscriptionId, retainAsPublished } = seat.member;
    seat.heldCount++;
    seat.heldBytes += message.size;
    if (seat.takesByInbox(message.qos)) {
      seat.unsentMoveCount++;
      const retain = message.retain && retainAsPublished;
      return this.move({ ...job, message }, { inbox: inbox!, subscriptionId, retain }, seat);
    }
    const { node, members } = this.broker;
    const link = seat.edge === node.id ? undefined : node.mesh.link(seat.edge)!;
    this.dealt.set(job, seat);
    seat.directCount++;
    const onOutcome = (outcome: number): void => {
      seat.directCount--;
      this.vacate(seat, job, outcome);
      if (this.dealt.get(job) !== seat) return;
      if (link?.isClosed) return this.reclaim(job, seat);
      this.dealt.delete(job);
      if (outcome === Outcome.Done) return this.finish(job);
      if (outcome === Outcome.Declined) (job.declined ??= new Set()).add(seat);
      this.table.queue.giveBack(job);
    };
    if (link === undefined) members.onDeal(id, message, onOutcome, nowMs);
    else link.deal(id, message, onOutcome);
  }

  private vacate(seat: Seat, job: Job, outcome: number): void {
    seat.heldCount--;
    seat.heldBytes -= job.message.size;
    if (outcome === Outcome.Gone) this.table.rotation.remove((each) => each === seat);
    this.table.onChange();
  }

  private move(job: Job, assignee: Assignee, seat: Seat | undefined): void {
    const moved = this.moveToInbox(job, assignee, seat).finally(() => this.moves.delete(moved));
    this.moves.add(moved);
    this.broker.node.scope.spawn(moved);
  }

  /** The choice of member is stored first, so that a later dispatcher makes the same move (P3). */
  private async moveToInbox(job: Job, assignee: Assignee, seat: Seat | undefined): Promise<void> {
    const { stored, rotation } = this.table;
    const { message, publisher, item } = job;
    const { inbox, retain, subscriptionId } = assignee;
    if (item !== undefined) item.stage = assignee;
    await stored.save();
    const origin = item && stored.originOf(item);
    const subscriptionIds = idsOf(subscriptionId);
    const entry = { message, qos: 2 as const, retain, subscriptionIds, publisher, origin };
    const revision = await stored.append(inbox, entry);
    this.finish(job);

    if (seat === undefined || !rotation.has(seat)) return this.purgeIfEnded(inbox, revision);
    const link = this.broker.node.mesh.link(seat.edge)!;
    link.dealByInbox(seat.member.id, revision, false, () => {
      seat.unsentMoveCount--;
      this.table.onChange();
    });
    link.dealByInbox(seat.member.id, revision, true, (outcome) => this.vacate(seat, job, outcome));
  }

  /** A session that ended meanwhile may have been cleared away before our write. */
  private async purgeIfEnded(inbox: string, revision: number): Promise<void> {
    const { sessions, inboxes } = this.broker.store;
    const session = await sessions.get(keys.sessionOfInbox(inbox));
    if (session?.value.state?.inbox === inbox) return;
    // What we cannot find there has been counted by whoever cleared it away.
    if ((await inboxes.next(inbox, revision))?.revision !== revision) return;
    await inboxes.erase(revision);
    this.broker.drops.count("session_ended", this.table.name);
  }
}

import { Outcome, type InboxReader } from "@dunlin/cluster";
import type { Message } from "@dunlin/protocol";
import type { Spans } from "@dunlin/telemetry";
import {
  deliveryOptions,
  Priority,
  Status,
  type Assignee,
  type GroupName,
  type Origin,
  type Result,
} from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import type { Report } from "../delivery/group-delivery.ts";
import type { Journals } from "../journal/journals.ts";
import type { DropReason } from "../observe/drop-reason.ts";
import type { Drops } from "../observe/drops.ts";
import { idsOf, lowerQos } from "../routing/recipient.ts";
import type { GroupMessage, GroupQueue } from "./group-queue.ts";
import type { MemberState, Rotation } from "./rotation.ts";
import type { StoredGroup } from "./stored-group.ts";
import { traceDispatch } from "./traced-dispatch.ts";

/** How long a recall waits for members to finish what they hold. */
const SETTLE_MS_MAX = 2000;
const SETTLE_POLL_MS = 10;
const REFUSED_RETRY_MS = 1000;
/**
 * Once a Map has aged, V8 rehashes it in old space, where the dead tables keep their values alive.
 * That can nearly double the cost of a message, so a busy Map is copied after this many uses.
 */
const MAP_RENEWAL_USES = 1024;

export interface AssignerDeps {
  readonly cluster: Cluster;
  readonly spans: Spans;
  readonly journals: Pick<Journals, "of">;
  readonly drops: Pick<Drops, "count">;
  /** Gives a message to a member on this edge, which needs no link. */
  assignLocally(member: number, message: Message, report: Report, nowMs: number): void;
}

export interface AssignedGroup {
  readonly name: GroupName;
  readonly queue: GroupQueue;
  readonly rotation: Rotation;
  readonly reader: InboxReader;
  readonly stored: StoredGroup;
  /** Members have changed, or room has come free. */
  onChange(): void;
}

/** Assigns a group's messages to members with room, and holds each until its member is done (P8). */
export class Assigner {
  /** Messages that are with a member, oldest first. */
  private assigned = new Map<GroupMessage, MemberState>();
  private returnedCount = 0;
  /** QoS 2 messages that are still being moved into persistent members' inboxes. */
  private readonly moves = new Map<GroupMessage, Promise<void>>();
  /** No message below this index is unfinished. It is looked for once in each turn that needs it. */
  private floorIndex: number | undefined;

  constructor(
    private readonly deps: AssignerDeps,
    private readonly group: AssignedGroup,
  ) {}

  assignAll(): void {
    const { queue, rotation, stored } = this.group;
    const nowMs = this.deps.cluster.scope.clock.nowMs();
    this.floorIndex = undefined;
    for (let entry; (entry = queue.peek()) !== undefined; queue.shift()) {
      const { message, assignee } = entry;
      if (assignee !== undefined) {
        this.move(entry, assignee, undefined);
      } else if (message.isExpired(nowMs)) {
        this.drop(entry, "expired");
      } else {
        const member = rotation.choose(entry);
        if (member !== undefined) this.assign(entry, member, nowMs);
        // If the last member left during this loop, the dispatcher handles the remaining messages.
        else if (rotation.size === 0 || rotation.hasCandidate(entry)) return;
        else if (entry.mayWait) queue.park(entry);
        else this.drop(entry, "no_member_can_take_it");
        stored.saveSoon();
      }
    }
  }

  /** For a group that is closing. Resolves when each message is finished, or back in the queue. */
  async recall(): Promise<void> {
    const { scope } = this.deps.cluster;
    await scope.waitWhile(() => this.assigned.size > 0, SETTLE_MS_MAX, SETTLE_POLL_MS);
    for (const [pending, member] of this.assigned) this.reclaim(pending, member);
    await Promise.all(this.moves.values());
  }

  private finish({ message, index }: GroupMessage): void {
    if (message.qos > 0) this.group.reader.finish(index);
  }

  /** Takes a message back from a member that will not finish it with us. */
  private reclaim(pending: GroupMessage, member: MemberState): void {
    this.assigned.delete(pending);
    if (lowerQos(pending.message.qos, member.info.qos) < 2) this.group.queue.giveBack(pending);
    // It may be under way, and then no other member may have it [MQTT5-4.8.2-5].
    else if (this.deps.cluster.membership.has(member.edge)) this.finish(pending);
    // A dead edge may never have had it, and a stored message must not be lost (P2).
    else this.group.queue.giveBack(pending);
  }

  private drop(pending: GroupMessage, reason: DropReason): void {
    this.deps.drops.count(reason, this.group.name);
    traceDispatch(this.deps.spans, this.group.name, pending.message, reason);
    this.finish(pending);
  }

  private assign(pending: GroupMessage, member: MemberState, nowMs: number): void {
    const message = traceDispatch(this.deps.spans, this.group.name, pending.message, member.info);
    const { id, session, inbox, subscriptionId, retainAsPublished } = member.info;
    member.heldCount++;
    member.heldBytes += message.size;
    if (member.takesByInbox(message.qos)) {
      member.unsentMoveCount++;
      const retain = message.retain && retainAsPublished;
      return this.move(
        { ...pending, message },
        { session, inbox: inbox!, subscriptionId, retain },
        member,
      );
    }
    const { cluster } = this.deps;
    const link = member.edge === cluster.id ? undefined : cluster.mesh.link(member.edge)!;
    this.assigned.set(pending, member);
    member.directCount++;
    const onOutcome = (outcome: number): void => {
      member.directCount--;
      this.onReturned(member, pending, outcome);
      if (this.assigned.get(pending) !== member) return;
      if (link?.isClosed) return this.reclaim(pending, member);
      this.assigned.delete(pending);
      if (++this.returnedCount % MAP_RENEWAL_USES === 0) this.assigned = new Map(this.assigned);
      if (outcome === Outcome.Done) return this.finish(pending);
      if (outcome === Outcome.Declined) (pending.declined ??= new Set()).add(member);
      this.group.queue.giveBack(pending);
    };
    if (link === undefined) this.deps.assignLocally(id, message, onOutcome, nowMs);
    else link.assign(id, message, onOutcome);
  }

  private onReturned(member: MemberState, pending: GroupMessage, outcome: number): void {
    member.heldCount--;
    member.heldBytes -= pending.message.size;
    if (outcome === Outcome.Gone) this.group.rotation.remove((each) => each === member);
    this.group.onChange();
  }

  private move(pending: GroupMessage, assignee: Assignee, member: MemberState | undefined): void {
    const moved = this.moveToInbox(pending, assignee, member).finally(() =>
      this.moves.delete(pending),
    );
    this.moves.set(pending, moved);
    this.deps.cluster.scope.spawn(moved);
  }

  /** The choice of member is stored first, so that a later dispatcher makes the same move (P3). */
  private async moveToInbox(
    pending: GroupMessage,
    assignee: Assignee,
    member: MemberState | undefined,
  ): Promise<void> {
    const { reader, stored, rotation } = this.group;
    const { index } = pending;
    // The same for every dispatcher that moves this message, so the member's inbox takes it once.
    // What lies below the floor is stored as finished along with the choice.
    const origin = {
      series: stored.series,
      number: index,
      floor: (this.floorIndex ??= this.findFloor()),
    };
    const assign = { name: "assign", inbox: reader.inbox, index, assignee } as const;
    while ((await reader.partition.command(assign)).status === Status.Refused)
      await this.deps.cluster.scope.sleep(REFUSED_RETRY_MS);

    const inboxIndex = await this.append(pending, assignee, origin);
    this.finish(pending);

    if (member === undefined || !rotation.has(member)) return;
    const link = this.deps.cluster.mesh.link(member.edge)!;
    link.assignByInbox(member.info.id, inboxIndex, false, () => {
      member.unsentMoveCount--;
      this.group.onChange();
    });
    link.assignByInbox(member.info.id, inboxIndex, true, (outcome) =>
      this.onReturned(member, pending, outcome),
    );
  }

  /** Resolves with its index in the member's inbox. It was acknowledged, so a refusal is waited out. */
  private async append(
    { message, publisher }: GroupMessage,
    assignee: Assignee,
    origin: Origin,
  ): Promise<number> {
    const { session, inbox, retain, subscriptionId } = assignee;
    const partition = this.deps.journals.of(session);
    const recipient = { inbox, options: deliveryOptions(2, retain, idsOf(subscriptionId)) };
    for (; ; await this.deps.cluster.scope.sleep(REFUSED_RETRY_MS)) {
      const [{ status }, end] = await Promise.all([
        new Promise<Result>((onResult) =>
          partition.append(message, publisher, origin, Priority.Owed, [recipient], { onResult }),
        ),
        partition.command({ name: "locate", inbox }),
      ]);
      if (status === Status.Stale) this.deps.drops.count("session_ended", this.group.name);
      if (status !== Status.Refused) return end.count - 1;
    }
  }

  private findFloor(): number {
    const held = [...this.assigned.keys(), ...this.moves.keys()];
    return held.reduce((floor, { index }) => Math.min(floor, index), this.group.queue.floorIndex);
  }
}

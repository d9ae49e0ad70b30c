import { Outcome } from "@dunlin/cluster";
import type { Message } from "@dunlin/protocol";
import type { Assignee, InboxReader, Store } from "@dunlin/store";
import type { Spans } from "@dunlin/telemetry";
import { keys, type GroupName } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import { Attribute } from "../observe/attributes.ts";
import type { DropReason } from "../observe/drop-reason.ts";
import type { Drops } from "../observe/drops.ts";
import { idsOf, lowerQos } from "../routing/recipient.ts";
import type { GroupMessage, GroupQueue } from "./group-queue.ts";
import type { MemberState, Rotation } from "./rotation.ts";
import type { StoredGroup } from "./stored-group.ts";

/** How long a recall waits for members to finish what they hold. */
const SETTLE_MS_MAX = 2000;
const SETTLE_POLL_MS = 10;

export interface AssignerDeps {
  readonly cluster: Cluster;
  readonly spans: Spans;
  readonly store: Pick<Store, "sessions" | "inboxes">;
  readonly drops: Pick<Drops, "count">;
  /** Gives a message to a member on this edge, which needs no link. */
  assignLocally(
    member: number,
    message: Message,
    onOutcome: (outcome: number) => void,
    nowMs: number,
  ): void;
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
  private readonly assigned = new Map<GroupMessage, MemberState>();
  /** Moves that are not yet in their members' inboxes. */
  private readonly moves = new Set<Promise<void>>();

  constructor(
    private readonly deps: AssignerDeps,
    private readonly group: AssignedGroup,
  ) {}

  assignAll(): void {
    const { queue, rotation, stored } = this.group;
    const nowMs = this.deps.cluster.scope.clock.nowMs();
    for (let entry; (entry = queue.peek()) !== undefined; queue.shift()) {
      const { message, item } = entry;
      if (item !== undefined && typeof item.stage === "object") {
        this.move(entry, item.stage, undefined); // an earlier dispatcher had begun it
      } else if (message.isExpired(nowMs)) {
        this.drop(entry, "expired");
      } else {
        const state = rotation.choose(entry);
        if (state !== undefined) this.assign(entry, state, nowMs);
        // The last member can leave in the midst of this, and the dispatcher then sees to the rest.
        else if (rotation.size === 0 || rotation.hasCandidate(entry)) return;
        else if (item !== undefined) queue.park(entry);
        else this.drop(entry, "no_member_can_take_it");
        stored.saveSoon();
      }
    }
  }

  /** For a group that is closing. Resolves when each message is finished, or back in the queue. */
  async recall(): Promise<void> {
    await this.deps.cluster.scope.waitWhile(
      () => this.assigned.size > 0,
      SETTLE_MS_MAX,
      SETTLE_POLL_MS,
    );
    for (const [entry, state] of this.assigned) this.reclaim(entry, state);
    await Promise.all(this.moves);
  }

  private finish({ item }: GroupMessage): void {
    if (item === undefined) return;
    this.group.reader.finish(item);
    this.group.stored.saveSoon();
  }

  /** Takes a message back from a member that will not finish it with us. */
  private reclaim(entry: GroupMessage, state: MemberState): void {
    this.assigned.delete(entry);
    // It may be under way, and then no other member may have it [MQTT5-4.8.2-5].
    if (lowerQos(entry.message.qos, state.member.qos) < 2) this.group.queue.giveBack(entry);
    else if (this.deps.cluster.membership.has(state.edge)) this.finish(entry);
    else this.drop(entry, "disconnected");
  }

  private drop(entry: GroupMessage, reason: DropReason): void {
    this.deps.drops.count(reason, this.group.name);
    this.traced(entry.message, undefined, reason);
    this.finish(entry);
  }

  /** Records the choice if the message is traced, and returns it at that place in its trace. */
  private traced(message: Message, state: MemberState | undefined, error?: DropReason): Message {
    if (message.trace === undefined) return message;
    const { shareName, filter } = this.group.name;
    const span = this.deps.spans.begin(message.trace, "dispatch", "internal", {
      [Attribute.shareName]: shareName,
      [Attribute.filter]: filter,
      ...(state && { [Attribute.clientId]: state.member.clientId }),
    });
    span.end(error);
    return message.tracedAt(span.trace);
  }

  private assign(entry: GroupMessage, state: MemberState, nowMs: number): void {
    const message = this.traced(entry.message, state);
    const { id, inbox, subscriptionId, retainAsPublished } = state.member;
    state.heldCount++;
    state.heldBytes += message.size;
    if (state.takesByInbox(message.qos)) {
      state.unsentMoveCount++;
      const retain = message.retain && retainAsPublished;
      return this.move({ ...entry, message }, { inbox: inbox!, subscriptionId, retain }, state);
    }
    const { cluster } = this.deps;
    const link = state.edge === cluster.id ? undefined : cluster.mesh.link(state.edge)!;
    this.assigned.set(entry, state);
    state.directCount++;
    const onOutcome = (outcome: number): void => {
      state.directCount--;
      this.onReturned(state, entry, outcome);
      if (this.assigned.get(entry) !== state) return;
      if (link?.isClosed) return this.reclaim(entry, state);
      this.assigned.delete(entry);
      if (outcome === Outcome.Done) return this.finish(entry);
      if (outcome === Outcome.Declined) (entry.declined ??= new Set()).add(state);
      this.group.queue.giveBack(entry);
    };
    if (link === undefined) this.deps.assignLocally(id, message, onOutcome, nowMs);
    else link.assign(id, message, onOutcome);
  }

  private onReturned(state: MemberState, entry: GroupMessage, outcome: number): void {
    state.heldCount--;
    state.heldBytes -= entry.message.size;
    if (outcome === Outcome.Gone) this.group.rotation.remove((each) => each === state);
    this.group.onChange();
  }

  private move(entry: GroupMessage, assignee: Assignee, state: MemberState | undefined): void {
    const moved = this.moveToInbox(entry, assignee, state).finally(() => this.moves.delete(moved));
    this.moves.add(moved);
    this.deps.cluster.scope.spawn(moved);
  }

  /** The choice of member is stored first, so that a later dispatcher makes the same move (P3). */
  private async moveToInbox(
    entry: GroupMessage,
    assignee: Assignee,
    state: MemberState | undefined,
  ): Promise<void> {
    const { stored, rotation } = this.group;
    const { message, publisher, item } = entry;
    const { inbox, retain, subscriptionId } = assignee;
    if (item !== undefined) item.stage = assignee;
    await stored.save();
    const origin = item && stored.originOf(item);
    const subscriptionIds = idsOf(subscriptionId);
    const moved = { message, qos: 2 as const, retain, subscriptionIds, publisher, origin };
    const revision = await stored.append(inbox, moved);
    this.finish(entry);

    if (state === undefined || !rotation.has(state)) return this.purgeIfEnded(inbox, revision);
    const link = this.deps.cluster.mesh.link(state.edge)!;
    link.assignByInbox(state.member.id, revision, false, () => {
      state.unsentMoveCount--;
      this.group.onChange();
    });
    link.assignByInbox(state.member.id, revision, true, (outcome) =>
      this.onReturned(state, entry, outcome),
    );
  }

  /** A session that ended meanwhile may have been cleared away before our write. */
  private async purgeIfEnded(inbox: string, revision: number): Promise<void> {
    const { sessions, inboxes } = this.deps.store;
    const session = await sessions.get(keys.sessionOfInbox(inbox));
    if (session?.value.state?.inbox === inbox) return;
    // What we cannot find there has been counted by whoever cleared it away.
    if ((await inboxes.next(inbox, revision))?.revision !== revision) return;
    await inboxes.erase(revision);
    this.deps.drops.count("session_ended", this.group.name);
  }
}

import type { Access } from "@dunlin/access";
import { InboxReader } from "@dunlin/cluster";
import type { Message } from "@dunlin/protocol";
import type { Timer } from "@dunlin/runtime";
import type {
  GroupMember,
  GroupName,
  GroupRecord,
  InboxPlace,
  MemberId,
  Versioned,
} from "@dunlin/wire";
import type { Backlogged, Budget } from "../delivery/budget.ts";
import type { Journals } from "../journal/journals.ts";
import type { DropReason } from "../observe/drop-reason.ts";
import type { EdgeOptions } from "../options.ts";
import type { Matchers } from "../routing/matchers.ts";
import { Assigner, type AssignedGroup, type AssignerDeps } from "./assigner.ts";
import { GroupQueue } from "./group-queue.ts";
import { MemberRights } from "./member-rights.ts";
import { Rotation } from "./rotation.ts";
import { StoredGroup, type StoredGroupDeps } from "./stored-group.ts";
import { traceDispatch } from "./traced-dispatch.ts";

/** A group with no member online is given up after this long. */
const IDLE_MS = 1000;
const EXPIRY_CHECK_MS = 1000;

export interface DispatcherDeps extends AssignerDeps, StoredGroupDeps {
  readonly journals: Pick<Journals, "of" | "ask">;
  readonly matchers: Pick<Matchers, "isGroupStored">;
  readonly access: Access;
  readonly budget: Budget;
  readonly queuedBytesMax: number;
  readonly shareStrategy: EdgeOptions["shareStrategy"];
}

/** One share group, while this edge is its dispatcher: from the claim to the handover. */
export class Dispatcher implements AssignedGroup, Backlogged {
  /** As last counted in the budget. */
  bytes = 0;
  readonly name: GroupName;
  readonly reader: InboxReader;
  readonly rotation: Rotation;
  readonly queue: GroupQueue;
  readonly stored: StoredGroup;
  /** Set from when it begins to close. */
  closed: Promise<void> | undefined;
  private readonly assigner: Assigner;
  /** Set until every edge has listed its members. Holds those who left, as a list may be stale. */
  private departed: Set<string> | undefined = new Set();
  private isAssignDue = false;
  private idleTimer: Timer | undefined;
  private expiryTimer: Timer | undefined;

  constructor(
    private readonly deps: DispatcherDeps,
    private readonly group: string,
    saved: Versioned<GroupRecord>,
    private readonly onClosed: () => void,
  ) {
    const { tenant, shareName, filter, inbox, cursor } = saved.value;
    this.name = { tenant, shareName, filter };
    this.reader = new InboxReader(deps.journals.of(group), inbox, this);
    this.rotation = new Rotation(deps.shareStrategy, cursor);
    this.queue = new GroupQueue(this.reader);
    this.stored = new StoredGroup(deps, group, saved, this.rotation);
    this.assigner = new Assigner(deps, this);
    deps.cluster.scope.spawn(this.gatherMembers());
  }

  /** Takes a QoS 0 message. Those at QoS 1 and 2 come through the group's inbox. */
  onShare(publisher: number, after: InboxPlace, shared: Message): void {
    if (this.isFullFor(shared)) return this.drop("group_queue_full", [shared]);
    // Behind a backlog it may wait long, and should not keep its whole frame in memory.
    this.queue.addLive(this.bytes === 0 ? shared : shared.detached(), publisher, after);
    this.onChange();
  }

  isFullFor({ size }: Message): boolean {
    return this.queue.bytes > 0 && this.queue.bytes + size > this.deps.queuedBytesMax;
  }

  /** The edge is out of queue memory, and this group is among those furthest behind. */
  freeMemory(): void {
    this.drop("edge_budget", this.queue.takeLive());
    this.updateBudget();
  }

  /** This edge gives up the group, and what that had only in its memory is lost. */
  abort(): void {
    this.drop("disconnected", this.queue.takeLive());
  }

  /** False if the group is closing. */
  addMember(edge: MemberId, member: GroupMember): boolean {
    if (this.closed !== undefined) return false;
    const { cluster, access } = this.deps;
    // Until its device has been read, the member's own edge hands back what it may not have.
    const read = access.devices?.follow(member.identity);
    const rights = new MemberRights(access, member, this.name);
    if (read) cluster.scope.spawn(read.then(() => this.reloadRights([{ rights }])));
    if (cluster.membership.has(edge)) this.rotation.add(edge, member, rights);
    this.queue.unpark();
    this.onChange();
    return true;
  }

  removeMember(edge: MemberId, id: number): void {
    this.departed?.add(`${edge} ${id}`);
    this.rotation.remove((member) => member.edge === edge && member.info.id === id);
    this.onChange();
  }

  onRulesChanged(): void {
    this.reloadRights(this.rotation.members);
  }

  private reloadRights(members: Iterable<{ readonly rights: Pick<MemberRights, "reload"> }>): void {
    if (this.closed !== undefined) return;
    for (const { rights } of members) rights.reload();
    this.queue.unpark();
    this.onChange();
  }

  forgetDeadEdges(): void {
    this.rotation.remove((member) => !this.deps.cluster.membership.has(member.edge));
    this.onChange();
  }

  onReadable(): void {
    this.onChange();
  }

  /** Assigns in a microtask, so that messages given back in one batch keep their order. */
  onChange(): void {
    if (this.isAssignDue) return;
    this.isAssignDue = true;
    queueMicrotask(() => {
      this.isAssignDue = false;
      const { membership, scope } = this.deps.cluster;
      const hasLease = membership.hasLease();
      if (hasLease && this.departed === undefined && this.closed === undefined) this.assignOrIdle();
      this.updateBudget();
      this.deps.budget.enforce();
      if (hasLease) return;
      this.isAssignDue = true;
      const leased = membership.whenLeased().then(() => {
        this.isAssignDue = false;
        this.onChange();
      });
      scope.spawn(leased);
    });
  }

  /** Leaves the group, and all that it holds, for another edge to claim. */
  handOver(): Promise<void> {
    return this.close(() => Promise.resolve(true));
  }

  private dropUnstored(): void {
    if (this.departed !== undefined) return;
    this.drop("group_has_no_members", this.queue.takeLive());
  }

  private drop(reason: DropReason, messages: Message[]): void {
    this.deps.drops.count(reason, this.name, messages.length);
    for (const message of messages) traceDispatch(this.deps.spans, this.name, message, reason);
  }

  /** What still waits after assigning counts against the edge's budget. */
  private updateBudget(): void {
    const { budget } = this.deps;
    if (this.bytes === this.queue.bytes) return;
    budget.bytes += this.queue.bytes - this.bytes;
    this.bytes = this.queue.bytes;
    if (this.bytes > 0) budget.backlogs.add(this);
    else budget.backlogs.delete(this);
  }

  private async gatherMembers(): Promise<void> {
    const { mesh, membership } = this.deps.cluster;
    const gather = async (edge: MemberId): Promise<void> => {
      const members = await mesh.call(edge, "listMembers", this.group);
      for (const member of members ?? []) {
        if (!this.departed!.has(`${edge} ${member.id}`)) this.addMember(edge, member);
      }
    };
    await Promise.all(membership.roster.edges.map(gather));
    this.departed = undefined;
    this.onChange();
  }

  private assignOrIdle(): void {
    const { matchers, cluster } = this.deps;
    if (this.rotation.size > 0) {
      this.idleTimer?.cancel();
      this.idleTimer = undefined;
      this.assigner.assignAll();
      if (this.expiryTimer === undefined && this.queue.hasWaiting)
        this.expiryTimer = cluster.scope.after(EXPIRY_CHECK_MS, () => this.dropExpired());
      return;
    }
    this.dropUnstored();
    const retire = (): void =>
      cluster.scope.spawn(this.close(() => matchers.isGroupStored(this.name)));
    this.idleTimer ??= cluster.scope.after(IDLE_MS, retire);
  }

  /** Messages that no member takes would otherwise stay counted. Assigning drops those at the front. */
  private dropExpired(): void {
    const { membership, scope } = this.deps.cluster;
    this.expiryTimer = undefined;
    if (this.closed === undefined && membership.hasLease()) {
      const expired = this.queue.takeExpiredParked(scope.clock.nowMs());
      for (const { index } of expired) this.reader.finish(index);
      this.drop(
        "expired",
        expired.map(({ message }) => message),
      );
    }
    this.onChange();
  }

  private close(isStillNeeded: () => Promise<boolean>): Promise<void> {
    this.idleTimer?.cancel();
    this.expiryTimer?.cancel();
    return (this.closed ??= this.shutDown(isStillNeeded).finally(() => {
      this.updateBudget();
      this.onClosed();
    }));
  }

  private async shutDown(isStillNeeded: () => Promise<boolean>): Promise<void> {
    const { cluster } = this.deps;
    // Links keep order, so with each edge's answer we have all that it will ever send us.
    await cluster.mesh.callEdges("forgetDispatcher", this.group);
    await cluster.membership.whenLeased();
    if (this.departed === undefined && this.queue.bytes > 0) this.assigner.assignAll();
    await this.assigner.recall();
    this.reader.stop();
    if (await isStillNeeded()) {
      this.abort();
      return this.stored.release();
    }
    this.dropUnstored();
    return this.stored.remove();
  }
}

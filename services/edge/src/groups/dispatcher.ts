import type { Access } from "@dunlin/access";
import { Outcome } from "@dunlin/cluster";
import type { Message } from "@dunlin/protocol";
import type { Timer } from "@dunlin/runtime";
import { InboxReader, type GroupRecord, type Store } from "@dunlin/store";
import {
  keys,
  type FormatError,
  type GroupMember,
  type GroupName,
  type MemberId,
} from "@dunlin/wire";
import type { Backlogged, Budget } from "../delivery/budget.ts";
import type { Inboxes } from "../delivery/inboxes.ts";
import type { EdgeOptions } from "../options.ts";
import type { Matchers } from "../routing/matchers.ts";
import { Assigner, type AssignedGroup, type AssignerDeps } from "./assigner.ts";
import { GroupQueue } from "./group-queue.ts";
import { MemberRights } from "./member-rights.ts";
import { Rotation } from "./rotation.ts";
import { StoredGroup, type StoredGroupDeps } from "./stored-group.ts";

/** A group with no member online is given up after this long. */
const IDLE_MS = 1000;

export interface DispatcherDeps extends AssignerDeps, StoredGroupDeps {
  readonly store: Pick<Store, "sessions" | "inboxes" | "groups" | "lastInboxRevision">;
  readonly inboxes: StoredGroupDeps["inboxes"] & Pick<Inboxes, "readers">;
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
  /** Set until the next round of assigning, so that the remaining members get their chance. */
  private hasJustEvicted = false;
  private idleTimer: Timer | undefined;

  constructor(
    private readonly deps: DispatcherDeps,
    private readonly group: string,
    record: GroupRecord,
    revision: number,
    private readonly onClosed: () => void,
  ) {
    const { tenant, shareName, filter } = record;
    this.name = { tenant, shareName, filter };
    const { scope } = deps.cluster;
    const inbox = keys.groupInbox(group);
    this.reader = new InboxReader(scope, deps.store.inboxes, inbox, record.progress, this);
    this.rotation = new Rotation(deps.shareStrategy, record.cursor);
    this.queue = new GroupQueue(this.reader);
    this.stored = new StoredGroup(deps, group, record, revision, this.reader, this.rotation);
    this.assigner = new Assigner(deps, this);
    this.reader.sweepLeftovers();
    deps.inboxes.readers.set(inbox, this.reader);
    scope.spawn(this.gatherMembers());
  }

  /** Takes a live message, and returns the outcome for its publisher. */
  onShare(publisher: number, shared: Message): number {
    const { queue } = this;
    if (queue.bytes > 0 && queue.bytes + shared.size > this.deps.queuedBytesMax) {
      if (shared.qos === 0) this.deps.drops.count("group_queue_full", this.name);
      // If no member can be evicted, as during a handover, the publisher is refused.
      if (shared.qos === 0 || !this.evictLaggards()) return Outcome.Declined;
    }
    // Behind a backlog it may wait long, and should not keep its whole frame in memory.
    const message = this.bytes === 0 ? shared : shared.detached();
    const afterRevision = this.reader.knownRevision;
    queue.addLive({ message, publisher, item: undefined, afterRevision, declined: undefined });
    this.onChange();
    return Outcome.Done;
  }

  /** The edge is out of queue memory, and this group is among those furthest behind. */
  freeMemory(): void {
    this.deps.drops.count("edge_budget", this.name, this.queue.dropQos0());
    if (this.queue.bytes > 0) this.evictLaggards();
    if (this.rotation.size === 0 && this.closed === undefined) this.dropUnstored();
    this.updateBudget();
  }

  /** This edge is out of the cluster, and what the group had only in its memory is lost. */
  abort(): void {
    this.deps.drops.count("disconnected", this.name, this.queue.takeUnstored().length);
  }

  /** False if the group is closing. */
  addMember(edge: MemberId, member: GroupMember): boolean {
    if (this.closed !== undefined) return false;
    const { cluster, access } = this.deps;
    const rights = new MemberRights(access, member, this.name);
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
    for (const member of this.rotation.members) member.rights.reload();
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

  onUnreadable(error: FormatError): void {
    const { log } = this.deps.cluster.scope;
    log.error({ ...this.name, cause: error.message }, "a group's backlog is stuck");
  }

  /** Assigns in a microtask, so that messages given back in one batch keep their order. */
  onChange(): void {
    if (this.isAssignDue) return;
    this.isAssignDue = true;
    queueMicrotask(() => {
      this.isAssignDue = this.hasJustEvicted = false;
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

  /** Disconnects members that are too far behind (P9). Returns whether room can be expected. */
  private evictLaggards(): boolean {
    if (this.departed !== undefined || this.closed !== undefined) return false;
    if (this.hasJustEvicted) return true;
    const { mesh, scope } = this.deps.cluster;
    const laggards = new Set(this.rotation.laggards());
    for (const { edge, info } of laggards) scope.spawn(mesh.call(edge, "evictMember", info.id));
    this.rotation.remove((member) => laggards.has(member));
    this.onChange();
    return (this.hasJustEvicted = laggards.size > 0 || this.rotation.size === 0);
  }

  private dropUnstored(): void {
    if (this.departed !== undefined) return;
    this.deps.drops.count("group_has_no_members", this.name, this.queue.takeUnstored().length);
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
    this.queue.inheritedRevision = await this.deps.store.lastInboxRevision();
    this.departed = undefined;
    this.onChange();
  }

  private assignOrIdle(): void {
    const { matchers, cluster } = this.deps;
    if (this.rotation.size > 0) {
      this.idleTimer?.cancel();
      this.idleTimer = undefined;
      return this.assigner.assignAll();
    }
    this.dropUnstored();
    const retire = (): void =>
      cluster.scope.spawn(this.close(() => matchers.isGroupStored(this.name)));
    this.idleTimer ??= cluster.scope.after(IDLE_MS, retire);
  }

  private close(isStillNeeded: () => Promise<boolean>): Promise<void> {
    this.idleTimer?.cancel();
    return (this.closed ??= this.shutDown(isStillNeeded).finally(() => {
      this.updateBudget();
      this.onClosed();
    }));
  }

  private async shutDown(isStillNeeded: () => Promise<boolean>): Promise<void> {
    const { cluster, inboxes } = this.deps;
    this.reader.stop();
    inboxes.readers.delete(this.reader.inbox);
    // Links keep order, so with each edge's answer we have all that it will ever send us.
    await cluster.mesh.callEdges("forgetDispatcher", this.group);
    await this.assigner.recall();

    if (!(await isStillNeeded())) {
      this.dropUnstored();
      return this.stored.remove();
    }
    await Promise.all(this.queue.takeUnstored().map((pending) => this.stored.keep(pending)));
    await this.stored.release();
  }
}

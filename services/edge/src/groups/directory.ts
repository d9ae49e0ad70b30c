import type { Link } from "@dunlin/cluster";
import type { Random, Waiter } from "@dunlin/runtime";
import { StoreRefusal } from "@dunlin/store";
import {
  keys,
  NEW_INBOX,
  randomId,
  Status,
  type GroupName,
  type GroupRecord,
  type MemberId,
} from "@dunlin/wire";
import { Dispatcher, type DispatcherDeps } from "./dispatcher.ts";

const MISSING_RETRY_MS = 20;
const FAILED_RETRY_MS = 1000;

interface Listing {
  link: Link | undefined;
  readonly found: Promise<void>;
  readonly waiters: Set<Waiter>;
}

/**
 * Finds the edge that dispatches each share group. The group's record names it. If that edge is
 * gone, any edge that needs the group claims it by compare-and-set.
 */
export class Directory {
  readonly dispatchers = new Map<string, Dispatcher>();
  private readonly listings = new Map<string, Listing>();
  private readonly claiming = new Map<string, Promise<unknown>>();
  private isHandingOver = false;

  constructor(private readonly deps: DispatcherDeps) {
    const { mesh, membership, scope } = deps.cluster;
    mesh.serve({
      holdsGroup: async (group) => (await this.openDispatcher(group)) !== undefined,
      forgetDispatcher: (group) => {
        this.listings.delete(group);
        return null;
      },
      addMember: async ({ group, member }, edge) => {
        const dispatcher = await this.openDispatcher(group);
        return dispatcher?.addMember(edge, member) ?? false;
      },
      removeMember: ({ group, id }, edge) => {
        this.dispatchers.get(group)?.removeMember(edge, id);
        return null;
      },
    });
    scope.onEnd(() => this.dispatchers.forEach((dispatcher) => dispatcher.abort()));
    membership.onChange(() => {
      for (const [group, { link }] of this.listings)
        if (link?.isClosed) this.listings.delete(group);
      for (const dispatcher of this.dispatchers.values()) dispatcher.forgetDeadEdges();
    });
  }

  /** The link to the dispatcher, if known. If not, the waiter is resumed when it may be. */
  dispatcherOf(group: string, waiter: Waiter): Link | undefined {
    const listing = this.listing(group, undefined);
    if (listing.link === undefined) listing.waiters.add(waiter);
    return listing.link;
  }

  /** The group's dispatcher. The group is created if need be. */
  async find(name: GroupName): Promise<MemberId> {
    const group = keys.group(name.tenant, name.shareName, name.filter);
    for (;;) {
      const listing = this.listing(group, name);
      await listing.found;
      if (listing.link !== undefined && this.listings.get(group) === listing)
        return listing.link.peer;
    }
  }

  /** For when the listed dispatcher turns out not to have the group. */
  forget(group: string): void {
    if (this.listings.get(group)?.link !== undefined) this.listings.delete(group);
  }

  onRulesChanged(): void {
    for (const dispatcher of this.dispatchers.values()) dispatcher.onRulesChanged();
  }

  async handOverAll(): Promise<void> {
    this.isHandingOver = true;
    await Promise.allSettled(this.claiming.values());
    await Promise.all([...this.dispatchers.values()].map((dispatcher) => dispatcher.handOver()));
  }

  private listing(group: string, name: GroupName | undefined): Listing {
    const known = this.listings.get(group);
    if (known !== undefined) return known;
    const { mesh, scope } = this.deps.cluster;
    const found = this.locate(group, name)
      .then(
        async (edge) => {
          listing.link = edge === undefined ? undefined : mesh.link(edge);
          if (edge === undefined) await scope.sleep(MISSING_RETRY_MS);
        },
        async (error: unknown) => {
          await scope.sleep(FAILED_RETRY_MS);
          throw error;
        },
      )
      .finally(() => {
        if (listing.link === undefined && this.listings.get(group) === listing)
          this.listings.delete(group);
        for (const waiter of listing.waiters) waiter.resume();
        listing.waiters.clear();
      });
    const listing: Listing = { link: undefined, found, waiters: new Set() };
    this.listings.set(group, listing);
    scope.spawn(found);
    return listing;
  }

  private async locate(group: string, name: GroupName | undefined): Promise<MemberId | undefined> {
    const { cluster, journals } = this.deps;
    let askedAtRevision = 0;
    for (;;) {
      const { revision = 0, value: record } = (await journals.ask(group, "readGroup", group)) ?? {};
      const holder = record?.dispatcher;
      const mayHold = holder !== undefined && revision !== askedAtRevision;
      if (mayHold && (await cluster.membership.isAlive(holder.edge, holder.rosterRevision))) {
        if (await cluster.mesh.call(holder.edge, "holdsGroup", group)) return holder.edge;
        askedAtRevision = revision;
        continue;
      }
      const wanted = record ?? (name && newRecord(name, cluster.scope.random));
      if (wanted === undefined) return undefined;
      if (this.isHandingOver) await cluster.scope.ended;
      if (await this.claim(group, wanted, revision)) return cluster.id;
    }
  }

  private async claim(group: string, record: GroupRecord, revision: number): Promise<boolean> {
    const { cluster, journals } = this.deps;
    const rival = this.claiming.get(group) ?? this.dispatchers.get(group)?.closed;
    if (rival !== undefined || this.dispatchers.has(group))
      return Promise.allSettled([rival]).then(() => false);
    const dispatcher = { edge: cluster.id, rosterRevision: cluster.membership.revision };
    const claimed = { ...record, dispatcher };
    const saved = journals
      .of(group)
      .command({ name: "saveGroup", key: group, revision, record: claimed });
    const attempt = saved.then(({ status, revision }) => {
      if (status === Status.Refused) throw new StoreRefusal("the group cannot be stored");
      if (status !== Status.Done) return false;
      const value = { ...claimed, inbox: record.inbox === NEW_INBOX ? revision : record.inbox };
      const onClosed = (): boolean => this.dispatchers.delete(group);
      this.dispatchers.set(group, new Dispatcher(this.deps, group, { revision, value }, onClosed));
      return true;
    });
    this.claiming.set(group, attempt);
    return attempt.finally(() => this.claiming.delete(group));
  }

  private async openDispatcher(group: string): Promise<Dispatcher | undefined> {
    for (;;) {
      const change = this.claiming.get(group) ?? this.dispatchers.get(group)?.closed;
      if (change === undefined) return this.dispatchers.get(group);
      await Promise.allSettled([change]);
    }
  }
}

function newRecord({ tenant, shareName, filter }: GroupName, random: Random): GroupRecord {
  return { tenant, shareName, filter, cursor: "", series: randomId(random), inbox: NEW_INBOX };
}

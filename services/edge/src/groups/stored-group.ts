import type { Message } from "@dunlin/protocol";
import { coalesced, type Timer } from "@dunlin/runtime";
import {
  insist,
  type GroupRecord,
  type InboxEntry,
  type InboxReader,
  type OpenItem,
  type Origin,
  type Store,
} from "@dunlin/store";
import type { Cluster } from "../cluster.ts";
import type { Inboxes } from "../delivery/inboxes.ts";
import type { Drops } from "../observe/drops.ts";
import type { GroupMessage } from "./group-queue.ts";
import type { Rotation } from "./rotation.ts";

const LAZY_SAVE_MS = 1000;
const REFUSED_RETRY_MS = 1000;

export interface StoredGroupDeps {
  readonly cluster: Cluster;
  readonly store: Pick<Store, "groups">;
  readonly inboxes: Pick<Inboxes, "writer" | "purge">;
  readonly drops: Pick<Drops, "count">;
}

/** What a dispatcher keeps in the store for the next one: its cursor, and its place in the inbox. */
export class StoredGroup {
  private timer: Timer | undefined;
  private isReleased = false;

  constructor(
    private readonly deps: StoredGroupDeps,
    private readonly group: string,
    private readonly record: GroupRecord,
    private revision: number,
    private readonly reader: InboxReader,
    private readonly rotation: Rotation,
  ) {}

  readonly save = coalesced(async (): Promise<void> => {
    if (!this.isReleased) await this.write(this.record.dispatcher);
  });

  saveSoon(): void {
    if (this.timer !== undefined || this.isReleased) return;
    const { scope } = this.deps.cluster;
    this.timer = scope.after(LAZY_SAVE_MS, () => scope.spawn(this.save()));
  }

  /** The same for every dispatcher that moves this message, so a member's inbox takes it once. */
  originOf({ index }: OpenItem): Origin {
    return { series: this.record.series, number: index, floor: this.reader.savedFloorIndex };
  }

  /** Resolves with the batch's revision. The message was acknowledged, so a refusal is waited out. */
  async append(inbox: string, entry: InboxEntry): Promise<number> {
    const { inboxes, cluster } = this.deps;
    for (;;) {
      const revision = await new Promise<number | undefined>((resolve) => {
        const waiter = { onStored: resolve, onRefused: () => resolve(undefined) };
        inboxes.writer.append(inbox, entry, cluster.membership.roster.edges, waiter);
      });
      if (revision !== undefined) return revision;
      await cluster.scope.sleep(REFUSED_RETRY_MS);
    }
  }

  /** Leaves a live message in the group's inbox, for the next dispatcher. */
  keep({ message, publisher }: GroupMessage): Promise<number> {
    return this.append(this.reader.inbox, groupInboxEntry(message, publisher));
  }

  async release(): Promise<void> {
    await this.stopSaving();
    await this.write(undefined);
    await this.reader.deleteSpent();
  }

  async remove(): Promise<void> {
    await this.stopSaving();
    const place = { inbox: this.reader.inbox, ...this.reader.checkpoint().progress };
    const lostCount = await this.deps.inboxes.purge(place);
    this.deps.drops.count("group_has_no_members", this.record, lostCount);
    await this.deps.store.groups.erase(this.revision);
  }

  private stopSaving(): Promise<void> {
    this.isReleased = true;
    this.timer?.cancel();
    return this.save(); // which now only waits out a write in flight
  }

  private async write(dispatcher: GroupRecord["dispatcher"]): Promise<void> {
    const { store, cluster } = this.deps;
    this.timer?.cancel();
    this.timer = undefined;
    const checkpoint = this.reader.checkpoint();
    const { progress } = checkpoint;
    const record = { ...this.record, dispatcher, cursor: this.rotation.cursor, progress };
    const revision = await insist(cluster.scope, () =>
      store.groups.compareAndSet(this.group, record, this.revision),
    );
    // Our release may have landed, and the next claim after it. Otherwise only a peer that takes us
    // for dead would write the record, and then we must not go on.
    if (revision === undefined && dispatcher !== undefined) cluster.scope.end();
    cluster.scope.signal.throwIfAborted();
    if (revision === undefined) return;
    this.revision = revision;
    checkpoint.onSaved();
  }
}

/** A message as it lies in a group's inbox. What a member's subscription asks for is applied later. */
export function groupInboxEntry(message: Message, publisher: number, origin?: Origin): InboxEntry {
  const { qos, retain } = message;
  return { message, qos, retain, subscriptionIds: [], publisher, origin };
}

import { coalesced, type Timer } from "@dunlin/runtime";
import { Status, type GroupRecord, type Versioned } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import type { Journals } from "../journal/journals.ts";
import type { Drops } from "../observe/drops.ts";
import type { Rotation } from "./rotation.ts";

const LAZY_SAVE_MS = 1000;

export interface StoredGroupDeps {
  readonly cluster: Cluster;
  readonly journals: Pick<Journals, "of">;
  readonly drops: Pick<Drops, "count">;
}

/** A group's record, while this edge is its dispatcher. It keeps the cursor for the next one. */
export class StoredGroup {
  readonly series: string;
  private timer: Timer | undefined;
  private isReleased = false;

  constructor(
    private readonly deps: StoredGroupDeps,
    private readonly key: string,
    private saved: Versioned<GroupRecord>,
    private readonly rotation: Pick<Rotation, "cursor">,
  ) {
    this.series = saved.value.series;
  }

  saveSoon(): void {
    if (this.timer !== undefined || this.isReleased) return;
    const { scope } = this.deps.cluster;
    this.timer = scope.after(LAZY_SAVE_MS, () => scope.spawn(this.save()));
  }

  async release(): Promise<void> {
    await this.stopSaving();
    await this.write({ ...this.saved.value, cursor: this.rotation.cursor, dispatcher: undefined });
  }

  async remove(): Promise<void> {
    await this.stopSaving();
    const { value } = this.saved;
    this.deps.drops.count("group_has_no_members", value, await this.write(null));
  }

  private readonly save = coalesced(async (): Promise<void> => {
    this.timer = undefined;
    const { cursor } = this.rotation;
    // A stalled partition keeps each write in memory, and a cursor is not worth that.
    if (this.deps.journals.of(this.key).isStalled) return;
    if (!this.isReleased && cursor !== this.saved.value.cursor)
      await this.write({ ...this.saved.value, cursor });
  });

  private stopSaving(): Promise<void> {
    this.isReleased = true;
    this.timer?.cancel();
    return this.save(); // which now only waits out a write in flight
  }

  /** Resolves with how many messages were lost with the group. */
  private async write(record: GroupRecord | null): Promise<number> {
    const { key, deps } = this;
    const command = { name: "saveGroup", key, revision: this.saved.revision, record } as const;
    const { status, revision, count } = await deps.journals.of(key).command(command);
    // Only a peer that takes us for dead would write the record, and then we must not go on.
    if (status === Status.Stale) deps.cluster.scope.end();
    deps.cluster.scope.signal.throwIfAborted();
    if (record !== null && status === Status.Done) this.saved = { revision, value: record };
    return count;
  }
}

import { Limiter } from "@dunlin/runtime";
import type { Bucket, Entry, Follower, Partition, Storage } from "@dunlin/store";
import { partitionOf } from "@dunlin/topic";
import type { Cluster } from "../cluster.ts";
import type { ServedPartition } from "./served.ts";

const REQUESTS_AT_ONCE = 8;

/**
 * Watches the buckets for what the journals did not write. It erases a key that they do not list,
 * as a late write leaves one, and clears a retained topic that an operator has deleted.
 */
export class BucketWatch {
  private followers: Follower[] | undefined;
  private readonly limiter = new Limiter(REQUESTS_AT_ONCE);

  constructor(
    private readonly cluster: Cluster,
    private readonly storage: Pick<Storage, "retained" | "groups">,
    private readonly served: ReadonlyMap<number, ServedPartition>,
  ) {}

  /** Call when a partition has been gained. */
  restart(): void {
    if (this.followers !== undefined) return this.followers.forEach((each) => each.restart());
    const { retained, groups } = this.storage;
    this.followers = [
      retained.follow(
        (entry) =>
          this.eraseIfStray(retained, entry, ({ retained }) => [
            retained.byKey,
            retained.unwritten.values,
          ]),
        (key) => this.cluster.scope.spawn(this.limiter.run(() => this.clearIfRemoved(key))),
      ),
      groups.follow(
        (entry) =>
          this.eraseIfStray(groups, entry, ({ groups, unwritten }) => [
            groups,
            unwritten.groups.values,
          ]),
        () => {}, // the next cursor replaces the marker
      ),
    ];
  }

  private eraseIfStray(
    bucket: Bucket,
    { key, revision }: Entry,
    listsOf: (state: Partition["state"]) => ReadonlyMap<string, unknown>[],
  ): void {
    const state = this.partitionFor(key)?.state;
    if (state === undefined || listsOf(state).some((list) => list.has(key))) return;
    this.cluster.scope.spawn(this.limiter.run(() => bucket.erase(revision)));
  }

  private async clearIfRemoved(key: string): Promise<void> {
    const partition = this.partitionFor(key);
    const listed = partition?.state.retained.byKey.get(key);
    if (listed === undefined || partition!.state.unwritten.retained.values.has(key)) return;
    if ((await this.storage.retained.get(key)) !== undefined) return;
    if (this.partitionFor(key)?.state.retained.byKey.get(key) === listed)
      partition!.clearRetained(key);
  }

  /** With no lease, or with records lost, the bucket may rightly have what we do not know of. */
  private partitionFor(key: string): Partition | undefined {
    const { membership } = this.cluster;
    if (!membership.hasLease()) return undefined;
    const served = this.served.get(partitionOf(key, membership.roster.partitions.length));
    return served?.partition.isReadOnly ? undefined : served?.partition;
  }
}

import { partitionOf } from "@dunlin/topic";
import type { InboxLimits, PartitionAnswer, PartitionCall, PartitionQuery } from "@dunlin/wire";
import type { Member } from "../member.ts";
import { askPartition, askPartitions } from "../owners.ts";
import { PartitionLink } from "./partition-link.ts";

/** A member's way to everything that is stored: a link to each partition's owner. */
export class PartitionLinks {
  readonly partitions: readonly PartitionLink[];
  /** Whether every partition has had an owner since we joined. */
  hasOpened = false;

  constructor(
    protected readonly cluster: Pick<Member, "scope" | "membership" | "mesh">,
    limits: InboxLimits,
  ) {
    const { membership, mesh } = cluster;
    this.partitions = membership.roster.partitions.map(
      (_, at) => new PartitionLink(cluster, at, limits),
    );
    mesh.takeTraffic({
      onJournal: (_, partition, term, outputs) =>
        this.partitions[partition]!.receive(term, outputs),
    });
    mesh.serve({
      partitionNews: ({ partition, term, news }) => {
        this.partitions[partition]!.onNews(term, news);
        return null;
      },
    });
    membership.onChange(() => this.followRoster());
    this.followRoster();
  }

  get isAnyStalled(): boolean {
    return this.partitions.some(({ isStalled }) => isStalled);
  }

  /** The partition of a session, a group or a retained topic. */
  of(key: string): PartitionLink {
    return this.partitions[partitionOf(key, this.partitions.length)]!;
  }

  /** Asks the owner of a key's partition. It need not have had our requests of this turn yet. */
  ask<Name extends PartitionCall>(
    key: string,
    name: Name,
    query: PartitionQuery<Name>,
  ): Promise<PartitionAnswer<Name>> {
    return askPartition(this.cluster, this.of(key).number, name, query);
  }

  askAll<Name extends PartitionCall>(
    name: Name,
    query: PartitionQuery<Name>,
  ): Promise<PartitionAnswer<Name>[]> {
    return askPartitions(this.cluster, name, query);
  }

  private followRoster(): void {
    this.hasOpened ||= this.cluster.membership.roster.partitions.every(({ owner }) => owner);
    for (const partition of this.partitions) partition.followRoster();
  }
}

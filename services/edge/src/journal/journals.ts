import { askPartition, askPartitions } from "@dunlin/cluster";
import { coalesced } from "@dunlin/runtime";
import { partitionOf } from "@dunlin/topic";
import type {
  InboxLimits,
  PartitionAnswer,
  PartitionCall,
  PartitionQuery,
  SessionRecord,
  SubscriptionRecord,
} from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import { PartitionLink } from "./partition-link.ts";

/** The edge's way to everything that is stored: a link to each partition's owner. */
export class Journals {
  readonly partitions: readonly PartitionLink[];
  /** Whether every partition has had an owner since we joined. */
  hasOpened = false;
  private garbageShare = 1;

  constructor(
    private readonly cluster: Cluster,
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
    membership.onChange(() => this.followRoster());
    this.followRoster();
  }

  get writtenBytes(): number {
    return this.partitions.reduce((sum, { storedBytes }) => sum + storedBytes, 0);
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

  async session(key: string): Promise<SessionRecord | undefined> {
    return (await this.ask(key, "readSession", key))?.value;
  }

  async subscriptionsOf(
    key: string,
    record: SessionRecord | undefined,
  ): Promise<SubscriptionRecord[]> {
    return record?.state === undefined
      ? []
      : this.ask(key, "readSubscriptions", record.state.inbox);
  }

  clean(garbageShare: number): void {
    this.garbageShare = garbageShare;
    this.cluster.scope.spawn(this.askToClean());
  }

  private readonly askToClean = coalesced(() => this.askAll("cleanJournal", this.garbageShare));

  private followRoster(): void {
    this.hasOpened ||= this.cluster.membership.roster.partitions.every(({ owner }) => owner);
    for (const partition of this.partitions) partition.followRoster();
  }
}

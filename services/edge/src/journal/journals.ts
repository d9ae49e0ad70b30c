import { askPartition, askPartitions } from "@dunlin/cluster";
import { batchedWhileBusy, coalesced } from "@dunlin/runtime";
import { partitionOf } from "@dunlin/topic";
import type {
  InboxLimits,
  PartitionAnswer,
  PartitionCall,
  PartitionQuery,
  SessionRecord,
  SubscriptionRecord,
  Versioned,
} from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import { PartitionLink } from "./partition-link.ts";

/**
 * Node accepts one socket in each turn of its event loop, so the connects of a storm would each have
 * round trips of their own. Once their reads are gathered, the claims that follow come together too.
 */
const GATHER_MS_MAX = 4;

/** The edge's way to everything that is stored: a link to each partition's owner. */
export class Journals {
  readonly partitions: readonly PartitionLink[];
  /** Whether every partition has had an owner since we joined. */
  hasOpened = false;
  /** A session's record, or null. */
  readonly readSession: (key: string) => Promise<Versioned<SessionRecord> | null>;
  private garbageShare = 1;

  constructor(
    private readonly cluster: Cluster,
    limits: InboxLimits,
  ) {
    const { membership, mesh } = cluster;
    this.partitions = membership.roster.partitions.map(
      (_, at) => new PartitionLink(cluster, at, limits),
    );
    this.readSession = batchedWhileBusy(
      cluster.scope.clock,
      (keys: string[]) => this.readSessions(keys),
      GATHER_MS_MAX,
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
    return (await this.readSession(key))?.value;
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

  /** A promise for each, so that a partition with no owner holds up no other. */
  private readSessions(keys: string[]): Promise<Versioned<SessionRecord> | null>[] {
    const byPartition = new Map<PartitionLink, string[]>();
    const places = keys.map((key) => {
      const partition = this.of(key);
      if (!byPartition.has(partition)) byPartition.set(partition, []);
      return { partition, at: byPartition.get(partition)!.push(key) - 1 };
    });
    const answers = new Map(
      Array.from(byPartition, ([partition, own]) => [
        partition,
        askPartition(this.cluster, partition.number, "readSessions", own),
      ]),
    );
    return places.map(async ({ partition, at }) => (await answers.get(partition)!)[at]!);
  }

  private followRoster(): void {
    this.hasOpened ||= this.cluster.membership.roster.partitions.every(({ owner }) => owner);
    for (const partition of this.partitions) partition.followRoster();
  }
}

import { askPartition, PartitionLinks, type PartitionLink } from "@dunlin/cluster";
import { batchedWhileBusy } from "@dunlin/runtime";
import {
  Status,
  type Drop,
  type FoundSession,
  type InboxLimits,
  type SessionRecord,
  type SubscriptionRecord,
} from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";

/**
 * Node accepts one socket in each turn of its event loop, so the connects of a storm would each have
 * round trips of their own. Once their reads are gathered, the claims that follow come together too.
 */
const GATHER_MS_MAX = 4;

/** The links to the partitions' owners, with what only an edge asks of them. */
export class Journals extends PartitionLinks {
  /** A session's record, or null. */
  readonly readSession: (key: string) => Promise<FoundSession | null>;

  constructor(cluster: Cluster, limits: InboxLimits) {
    super(cluster, limits);
    this.readSession = batchedWhileBusy(
      cluster.scope.clock,
      (keys: string[]) => this.readSessions(keys),
      GATHER_MS_MAX,
    );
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

  /** Takes a session's or a group's key. False if the store has not taken them. */
  async saveDrops(key: string, drops: Drop[]): Promise<boolean> {
    return (await this.of(key).command({ name: "noteDrops", key, drops })).status === Status.Done;
  }

  /** A promise for each, so that a partition with no owner holds up no other. */
  private readSessions(keys: string[]): Promise<FoundSession | null>[] {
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
}

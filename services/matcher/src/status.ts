import { hostname } from "node:os";
import { askPartition } from "@dunlin/cluster";
import { coalesced } from "@dunlin/runtime";
import type { Partition } from "@dunlin/store";
import { gauge, type Metric } from "@dunlin/telemetry";
import type { PartitionFigures } from "@dunlin/wire";
import type { Cluster } from "./cluster.ts";
import { OPERATOR_ANSWERS } from "./journal/operator-answers.ts";
import type { Ownership } from "./journal/ownership.ts";
import { ownershipOf } from "./owned-shards.ts";
import type { RouteTrie } from "./route-trie.ts";

/** How long the status waits for other owners' figures, before it makes do with their last. */
const PEERS_MS_MAX = 500;
const POLL_MS = 5;

/** A matcher's status and the metrics of its partitions. */
export class Status {
  /** Of the partitions of other matchers, as they last told us. */
  private readonly others = new Map<number, PartitionFigures>();

  constructor(
    private readonly cluster: Cluster,
    private readonly ownership: Pick<Ownership, "served" | "memory">,
    trie: Pick<RouteTrie, "filterCount">,
  ) {
    const { scope, membership, mesh } = cluster;
    const joinedAtMs = scope.clock.nowMs();
    mesh.serve({
      matcherStatus: async () => {
        let isAsking = true;
        scope.spawn(this.askOthers().finally(() => (isAsking = false)));
        await scope.waitWhile(() => isAsking, PEERS_MS_MAX, POLL_MS);
        return {
          id: membership.id,
          release: membership.release,
          host: hostname(),
          joinedAtMs,
          memoryBytes: process.memoryUsage.rss(),
          shards: ownershipOf(membership.roster, membership.id).size,
          partitions: ownership.served.size,
          filters: trie.filterCount,
          retainedTopics: this.total("retainedTopics"),
        };
      },
    });
  }

  /** A scrape never waits for a peer: it gets what was asked after the scrape before it. */
  metrics(): Metric[] {
    this.cluster.scope.spawn(this.askOthers());
    const { served, memory } = this.ownership;
    const partitions = [...served.values()].map(({ partition }) => partition);
    const sum = (of: (partition: Partition) => number): number =>
      partitions.reduce((all, each) => all + of(each), 0);
    const backlogs = partitions.flatMap(({ state }) =>
      [...state.groups.values()].map(({ inbox }) => inbox!.count),
    );
    const counter = (name: string, help: string, value: number): Metric => ({
      name,
      help,
      type: "counter",
      value,
    });
    return [
      gauge(
        "retained_topics",
        "Topics with a retained message. Every matcher counts them all.",
        this.total("retainedTopics"),
      ),
      gauge(
        "inbox_bytes",
        "Stored for all sessions and groups. Every matcher counts it all.",
        this.total("inboxBytes"),
      ),
      gauge(
        "retained_bytes",
        "Stored for retained messages. Every matcher counts it all.",
        this.total("retainedBytes"),
      ),
      gauge("groups", "Share groups in this matcher's partitions.", backlogs.length),
      gauge(
        "group_backlog_messages",
        "Stored messages that wait in those groups.",
        backlogs.reduce((a, b) => a + b, 0),
      ),
      gauge(
        "group_backlog_largest_messages",
        "The largest of those groups' backlogs.",
        backlogs.reduce((a, b) => Math.max(a, b), 0),
      ),
      gauge("partitions", "Partitions of the journal that this matcher serves.", partitions.length),
      gauge(
        "sessions",
        "Sessions in those partitions, connected or not.",
        sum(({ state }) => state.sessions.size),
      ),
      gauge(
        "waiting_messages",
        "Deliveries that wait in those partitions.",
        sum(({ state }) => state.table.userCount),
      ),
      gauge(
        "unwritten_bytes",
        "Retained values there that the bucket does not have yet.",
        sum(({ state }) => state.unwritten.retained.bytes),
      ),
      gauge("journal_memory_bytes", "About what those partitions take in memory.", memory.bytes),
      gauge(
        "journal_memory_limit_bytes",
        "The limit on that, which is max-matcher-memory.",
        memory.bytesMax,
      ),
      counter(
        "journal_records_total",
        "Records that those partitions have stored under this owner.",
        sum(({ recordCount }) => recordCount),
      ),
      counter(
        "journal_written_bytes_total",
        "The entries in those records.",
        sum(({ writtenBytes }) => writtenBytes),
      ),
      counter(
        "journal_copied_bytes_total",
        "Waiting messages that cleaning has copied forward.",
        sum(({ cleaner }) => cleaner.copiedBytes),
      ),
    ];
  }

  private total(name: keyof PartitionFigures): number {
    return this.cluster.membership.roster.partitions.reduce((sum, _, partition) => {
      const served = this.ownership.served.get(partition);
      const figures = served
        ? OPERATOR_ANSWERS.partitionFigures(served)
        : this.others.get(partition);
      return sum + (figures?.[name] ?? 0);
    }, 0);
  }

  private readonly askOthers = coalesced(async (): Promise<void> => {
    const asked = this.cluster.membership.roster.partitions.map(async (_, partition) => {
      if (this.ownership.served.has(partition)) return;
      this.others.set(
        partition,
        await askPartition(this.cluster, partition, "partitionFigures", null),
      );
    });
    await Promise.all(asked);
  });
}

import { hostname } from "node:os";
import type { Partition, Room } from "@dunlin/store";
import { gauge, type Metric } from "@dunlin/telemetry";
import { isConnectorGroup } from "@dunlin/wire";
import type { Cluster } from "./cluster.ts";
import type { Ownership } from "./journal/ownership.ts";
import { roomMetrics } from "./journal/room-metrics.ts";
import { ownershipOf } from "./owned-shards.ts";
import type { RouteTrie } from "./route-trie.ts";

/** A matcher's status and the metrics of its partitions. */
export class Status {
  constructor(
    cluster: Cluster,
    private readonly ownership: Pick<Ownership, "lackOfRoom" | "stalledCount" | "served">,
    private readonly room: Room,
    trie: Pick<RouteTrie, "filterCount">,
  ) {
    const { scope, membership, mesh } = cluster;
    const joinedAtMs = scope.clock.nowMs();
    mesh.serve({
      matcherStatus: async () => {
        await room.askOthers();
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

  /** A scrape never waits for a peer: it gets what that said within the last second. */
  metrics(): Metric[] {
    const { served } = this.ownership;
    const partitions = [...served.values()].map(({ partition }) => partition);
    const sum = (of: (partition: Partition) => number): number =>
      partitions.reduce((all, each) => all + of(each), 0);
    const backlogs = partitions.flatMap(({ state }) =>
      [...state.groups.values()]
        .filter(({ record }) => !isConnectorGroup(record))
        .map(({ inbox }) => inbox!.count),
    );
    const counter = (name: string, help: string, value: number): Metric => ({
      name,
      help,
      type: "counter",
      value,
    });
    return [
      ...roomMetrics(
        this.room,
        partitions.map(({ state }) => state),
      ),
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
      gauge(
        "disk_full",
        "1 while NATS or its disk has no room for messages.",
        Number(this.ownership.lackOfRoom !== undefined),
      ),
      gauge(
        "stalled_partitions",
        "Partitions that can store nothing at all.",
        this.ownership.stalledCount,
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
      gauge(
        "journal_memory_bytes",
        "About what those partitions take in memory.",
        this.room.memoryBytes,
      ),
      gauge(
        "journal_memory_limit_bytes",
        "The limit on that, which is max-matcher-memory.",
        this.room.memoryBytesMax,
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

  private total(name: "inboxBytes" | "retainedBytes" | "retainedTopics"): number {
    return this.room.figures().reduce((sum, figures) => sum + figures[name], 0);
  }
}

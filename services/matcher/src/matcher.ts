import { askPartition, Ledger, runMember, type ClusterOptions, type Member } from "@dunlin/cluster";
import { RecordCache, Room } from "@dunlin/store";
import type { Service } from "@dunlin/telemetry";
import { BucketWatch } from "./journal/bucket-watch.ts";
import { servePartitionCalls } from "./journal/calls.ts";
import { Integrity } from "./journal/integrity.ts";
import { Ownership } from "./journal/ownership.ts";
import { serveStoreCalls } from "./journal/store-calls.ts";
import { WritePause } from "./journal/write-pause.ts";
import { reportPartitions } from "./partition-reports.ts";
import { RouteTrie } from "./route-trie.ts";
import { Shards } from "./shards.ts";
import { Status } from "./status.ts";

const DISK_POLL_MS = 250;
const CACHE_SHARE = 1 / 16;
const CACHE_BYTES_MAX = 32 * 1024 * 1024;

export interface MatcherOptions extends ClusterOptions {
  /** For all of its partitions together. Past it, what would take more is refused. */
  readonly memoryBytesMax: number;
  /** Whether the disk of NATS is nearly full, where that can be seen from here. */
  readonly isDiskLow?: () => boolean;
  /** No partition is loaded until this resolves. It brings an older store up to date. */
  readonly prepareStore?: (member: Member) => Promise<void>;
}

export function startMatcher(options: MatcherOptions): Service {
  return runMember("matcher", options, (member) => {
    const { storage, spans, scope, membership, mesh, transport } = member;
    const cluster = { scope, membership, mesh };
    const trie = new RouteTrie();
    const shards = new Shards(cluster, spans, trie);
    const { memoryBytesMax } = options;
    const room = new Room({
      scope,
      storage,
      memoryBytesMax,
      peers: {
        partitionCount: storage.journals.length,
        matcherCount: () => membership.roster.matchers.length,
        ask: (partition, tenants) => askPartition(cluster, partition, "partitionFigures", tenants),
      },
    });
    const pause = new WritePause(scope, transport);
    let isDiskLow = options.isDiskLow?.() ?? false;
    scope.every(DISK_POLL_MS, () => (isDiskLow = options.isDiskLow?.() ?? false));
    const integrity = new Integrity(scope, member.endMarks, () => ownership.served.values());
    const ownership: Ownership = new Ownership({
      cluster,
      spans,
      storage: { ...storage, journals: storage.journals.map((log) => pause.around(log)) },
      payloadBytesMax: transport.payloadBytesMax,
      room,
      integrity,
      cache: new RecordCache(Math.min(memoryBytesMax * CACHE_SHARE, CACHE_BYTES_MAX)),
      prepared: options.prepareStore?.(member) ?? Promise.resolve(),
      isDiskLow: () => isDiskLow,
      onServing: () => watch.restart(),
    });
    const watch = new BucketWatch(cluster, storage, ownership.served);
    servePartitionCalls(mesh, ownership);
    serveStoreCalls(cluster, room, ownership);
    new Ledger(cluster);
    mesh.serve({ reportPartitions: () => reportPartitions({ ownership, integrity, room }) });
    const status = new Status(cluster, ownership, room, trie);
    return {
      isReady: () => shards.isLoaded && ownership.isSettled,
      problems: () => {
        const cause = ownership.lackOfRoom;
        const ofRoom = cause === undefined ? [] : [`NATS has no room for messages (${cause})`];
        return [...ofRoom, ...integrity.problems()];
      },
      metrics: () => [...shards.metrics(), ...status.metrics(), ...integrity.metrics()],
      windDownMs: () => 0,
      // The shards are soft state: for them, leaving the roster is the handover.
      windDown: () => ownership.handOver(),
    };
  });
}

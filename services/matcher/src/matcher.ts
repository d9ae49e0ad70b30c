import { runMember, type ClusterOptions, type Member } from "@dunlin/cluster";
import type { Service } from "@dunlin/telemetry";
import { BucketWatch } from "./journal/bucket-watch.ts";
import { servePartitionCalls } from "./journal/calls.ts";
import { Ownership } from "./journal/ownership.ts";
import { RouteTrie } from "./route-trie.ts";
import { Shards } from "./shards.ts";
import { Status } from "./status.ts";

export interface MatcherOptions extends ClusterOptions {
  /** For all of its partitions together. Past it, what would take more is refused. */
  readonly memoryBytesMax: number;
  /** No partition is loaded until this resolves. It brings an older store up to date. */
  readonly prepareStore?: (member: Member) => Promise<void>;
}

export function startMatcher(options: MatcherOptions): Service {
  return runMember("matcher", options, (member) => {
    const { storage, spans, scope, membership, mesh, transport } = member;
    const cluster = { scope, membership, mesh };
    const trie = new RouteTrie();
    const shards = new Shards(cluster, spans, trie);
    const ownership: Ownership = new Ownership({
      cluster,
      storage,
      payloadBytesMax: transport.payloadBytesMax,
      memoryBytesMax: options.memoryBytesMax,
      prepared: options.prepareStore?.(member) ?? Promise.resolve(),
      onServing: () => watch.restart(),
    });
    const watch = new BucketWatch(cluster, storage, ownership.served);
    servePartitionCalls(mesh, ownership);
    const status = new Status(cluster, ownership, trie);
    return {
      isReady: () => shards.isLoaded && ownership.isSettled,
      metrics: () => [...shards.metrics(), ...status.metrics()],
      windDownMs: () => 0,
      // The shards are soft state: for them, leaving the roster is the handover.
      windDown: () => ownership.handOver(),
    };
  });
}

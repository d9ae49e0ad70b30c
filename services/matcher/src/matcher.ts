import { runMember, type ClusterOptions } from "@dunlin/cluster";
import { openStore } from "@dunlin/store";
import type { Service } from "@dunlin/telemetry";
import { AdminCalls } from "./admin-calls.ts";
import { RetainedIndex } from "./retained-index.ts";
import { RouteTrie } from "./route-trie.ts";
import { Shards } from "./shards.ts";
import { StoredRoutes } from "./stored-routes.ts";
import { Sweeper } from "./sweeper.ts";

export function startMatcher(options: ClusterOptions): Service {
  return runMember("matcher", options, ({ storage, spans, scope, membership, mesh }) => {
    const cluster = { scope, membership, mesh };
    const store = openStore(storage);
    const trie = new RouteTrie();
    const shards = new Shards(cluster, spans, trie, new StoredRoutes(cluster, store, trie));
    const retained = new RetainedIndex(cluster, storage.retained);
    new Sweeper(cluster, store);
    const admin = new AdminCalls(cluster, store, trie, retained);
    return {
      isReady: () => shards.isLoaded,
      metrics: () => [...shards.metrics(), ...retained.metrics(), ...admin.metrics()],
      windDownMs: () => 0,
      // All of it is soft state: leaving the roster is the handover.
      windDown: () => Promise.resolve(),
    };
  });
}

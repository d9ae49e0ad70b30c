import { runMember, type ClusterOptions } from "@dunlin/cluster";
import { openStore } from "@dunlin/store";
import type { Service } from "@dunlin/telemetry";
import { Operations } from "./operations.ts";
import { RetainedIndex } from "./retained-index.ts";
import { Shards } from "./shards.ts";
import { Sweeper } from "./sweeper.ts";

export function startMatcher(options: ClusterOptions): Service {
  return runMember("matcher", options, (node) => {
    const store = openStore(node.storage);
    const shards = new Shards(node, store);
    const retained = new RetainedIndex(node, store);
    new Sweeper(node, store);
    const operations = new Operations(node, store, shards, retained);
    return {
      isReady: () => shards.isWhole,
      metrics: () => [...shards.metrics(), ...retained.metrics(), ...operations.metrics()],
      windDownMs: () => 0,
      // All of it is soft state: leaving the roster is the handover.
      windDown: () => Promise.resolve(),
    };
  });
}

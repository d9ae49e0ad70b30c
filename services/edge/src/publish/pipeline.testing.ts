import { deferred, type Deferred, type Scope } from "@dunlin/runtime";
import { Histogram } from "@dunlin/telemetry";
import { FakeLease, textOf } from "../fakes.testing.ts";
import { TopicCache } from "../routing/topic-cache.ts";
import type { PipelineDeps } from "./pipeline.ts";

/**
 * What lies behind a pipeline. A message, known by its payload, passes each stage at once unless the
 * test has blocked it there.
 */
export function fakePipelineDeps(scope: Scope, events: string[] = []) {
  type Stage = "origin" | "retain" | "route" | "receipt";
  const blocked = new Map<string, Deferred<void>>();
  const gate = (stage: Stage, text: string) => blocked.get(`${stage} ${text}`)?.promise;
  const lease = new FakeLease();
  const deps: PipelineDeps = {
    scope,
    lease,
    topics: new TopicCache(2 ** 20),
    lookups: { prefetch() {}, trace() {} },
    tracer: { isActive: false, begin: () => undefined },
    unsettled: { bytes: 0, bytesMax: 2 ** 30 },
    retainer: { store: async (_sender, { message }) => gate("retain", textOf(message)) },
    router: {
      latency: new Histogram([1]),
      isTimingDue: () => false,
      route(sender, publication) {
        const text = textOf(publication.message);
        const lookup = gate("route", text);
        void lookup?.then(() => sender.resume());
        if (lookup !== undefined) return false;
        events.push(`routed ${text}`);
        const receipt = gate("receipt", text);
        if (receipt !== undefined) publication.hold();
        void receipt?.then(() => publication.release());
        return true;
      },
    },
  };
  /** Returns how to unblock it, perhaps with a failure. */
  function block(stage: Stage, text: string) {
    const key = `${stage} ${text}`;
    const entry = deferred();
    blocked.set(key, entry);
    return (error?: Error) => {
      blocked.delete(key);
      if (error === undefined) entry.resolve();
      else entry.reject(error);
    };
  }
  return { deps, lease, block, gate };
}

// The endpoints that stream: live messages and live traces.
import { Refusal, type Parsed, type StreamName } from "@dunlin/admin";
import type { EdgeLimits } from "../options.ts";
import type { Announcer } from "../routing/announcer.ts";
import type { LocalSubscribers } from "../routing/local-subscribers.ts";
import { openTap } from "../routing/taps.ts";
import type { Feed } from "./api/feed.ts";
import { gatherTraces } from "./api/gather-traces.ts";
import { LiveTraces, type LiveTracesDeps } from "./live-traces.ts";
import { viewOf } from "./messages.ts";
import { needMatcher } from "./need-matcher.ts";
import { withRoutedFilter, type RoutedFilterDeps } from "./routed-filter.ts";
import type { Sys } from "./sys.ts";

export interface StreamsDeps extends LiveTracesDeps {
  readonly access: RoutedFilterDeps["access"];
  readonly limits: EdgeLimits;
  readonly local: LocalSubscribers;
  readonly announcer: Announcer;
  readonly sys: Pick<Sys, "onSubscribed">;
  readonly traceRateMax: number;
}

/** Each resolves, with the way to stop, once it is feeding. */
export type StreamHandlers = {
  readonly [Name in StreamName]: (request: Parsed<Name>, feed: Feed) => Promise<() => void>;
};

export function streamHandlers(deps: StreamsDeps): StreamHandlers {
  const traces = new LiveTraces(deps);
  return {
    watch: async (request, feed) => {
      needMatcher(deps.cluster);
      const { tenant, filter, payloadBytes } = withRoutedFilter(deps, request);
      const stop = await openTap(deps, {
        tenant,
        filter,
        onMessage: (seen) =>
          feed.send(() => ({
            type: "message",
            atMs: Date.now(),
            message: viewOf(seen, payloadBytes),
          })),
      });
      deps.sys.onSubscribed(tenant, request.filter);
      return stop;
    },
    trace: (request, feed) => {
      if (deps.traceRateMax === 0) {
        throw new Refusal("unavailable", "Tracing is off, because trace-rate-max is 0.");
      }
      return traces.start(withRoutedFilter(deps, request), gatherTraces(feed));
    },
  };
}

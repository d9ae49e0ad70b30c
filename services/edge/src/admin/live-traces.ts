import type { Parsed } from "@dunlin/admin";
import type { FinishedSpan, OpenState } from "@dunlin/telemetry";
import { keys, randomId, type TraceWatch } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import type { Journals } from "../journal/journals.ts";
import type { Tracer } from "../observe/tracer.ts";
import type { Session } from "../session/session.ts";
import { ClockOffsets } from "./clock-offsets.ts";
import { needMatcher } from "./need-matcher.ts";

/** How often a watch is resent to every edge, new ones too, with its client's latest filters. */
const RENEW_MS = 1000;
const WATCHES_MAX = 16;
/** Each message is compared with each of a watched client's filters. */
const FILTERS_MAX = 100;

export interface LiveTracesDeps {
  readonly cluster: Cluster;
  readonly tracer: Pick<Tracer, "watch" | "unwatch">;
  readonly sessions: ReadonlyMap<string, Session>;
  readonly journals: Pick<Journals, "session" | "subscriptionsOf">;
}

export interface TraceListener {
  /** Its times are by this edge's clock. With a state, it has not ended. */
  onSpan(span: FinishedSpan, state: OpenState | undefined): void;
  onSpansLost(count: number): void;
  /** Messages came faster than an edge may begin traces. */
  onUntraced(count: number): void;
}

/** Has every edge trace the messages that an operator asks to see, and gathers their spans. */
export class LiveTraces {
  private readonly listeners = new Map<string, TraceListener>();
  private readonly clocks: ClockOffsets;

  constructor(private readonly deps: LiveTracesDeps) {
    const { mesh, membership } = deps.cluster;
    this.clocks = new ClockOffsets(deps.cluster);
    mesh.serve({
      watchTraces: (watch) => {
        const untracedCount = deps.tracer.watch(watch);
        const session = deps.sessions.get(watch.session ?? "");
        return { filters: session && filtersOf(session.subscriptions.all()), untracedCount };
      },
      unwatchTraces: (id) => {
        deps.tracer.unwatch((watch) => watch.id === id);
        return null;
      },
      reportSpans: ({ spans, lost }, from) => {
        const aheadMs = this.clocks.of(from);
        for (const [id, span, state] of spans) {
          const times = { startMs: span.startMs - aheadMs, endMs: span.endMs - aheadMs };
          this.listeners.get(id)?.onSpan({ ...span, ...times }, state);
        }
        for (const [id, count] of lost) this.listeners.get(id)?.onSpansLost(count);
        return null;
      },
    });
    membership.onChange(() => deps.tracer.unwatch(({ edge }) => !membership.has(edge)));
  }

  /** Resolves, with the way to stop, once every edge is tracing for it. */
  async start(request: Parsed<"trace">, listener: TraceListener): Promise<() => void> {
    if (this.listeners.size >= WATCHES_MAX) {
      throw new RangeError(`This edge is already serving ${WATCHES_MAX} live traces.`);
    }
    const { id: edge, scope, mesh } = this.deps.cluster;
    const { tenant, filter, clientId } = request;
    const id = edge + randomId(scope.random);
    const sessionKey = clientId === undefined ? undefined : keys.session(tenant, clientId);
    this.listeners.set(id, listener);
    let watch: TraceWatch = { id, edge, tenant, filter, session: sessionKey, sessionFilters: [] };
    const keepRenewing = async (): Promise<void> => {
      while (await scope.sleep(RENEW_MS).then(() => this.listeners.has(id)))
        watch = await this.broadcast(watch);
    };
    const stop = (): void => {
      if (this.listeners.delete(id)) scope.spawn(mesh.callEdges("unwatchTraces", id));
    };
    try {
      watch = { ...watch, sessionFilters: await this.storedFilters(sessionKey) };
      // The first round may learn the client's filters, and the second spreads them.
      watch = await this.broadcast(await this.broadcast(watch));
    } catch (error) {
      stop();
      throw error;
    }
    scope.spawn(keepRenewing());
    return stop;
  }

  private async broadcast(watch: TraceWatch): Promise<TraceWatch> {
    const { mesh, scope } = this.deps.cluster;
    scope.spawn(this.clocks.measure());
    const answers = await mesh.callEdges("watchTraces", watch);
    for (const { untracedCount } of answers)
      this.listeners.get(watch.id)?.onUntraced(untracedCount);
    const sessionFilters = answers.find(({ filters }) => filters)?.filters ?? watch.sessionFilters;
    return { ...watch, sessionFilters };
  }

  private async storedFilters(sessionKey: string | undefined): Promise<string[]> {
    const { journals, cluster } = this.deps;
    if (sessionKey === undefined) return [];
    needMatcher(cluster);
    return filtersOf(
      await journals.subscriptionsOf(sessionKey, await journals.session(sessionKey)),
    );
  }
}

function filtersOf(subscriptions: readonly { filter: string }[]): string[] {
  return subscriptions.slice(0, FILTERS_MAX).map(({ filter }) => filter);
}

import { systemRandom } from "@dunlin/runtime";
import { storedSubscriptions } from "@dunlin/store";
import type { FinishedSpan } from "@dunlin/telemetry";
import { matches } from "@dunlin/topic";
import { keys, randomId, type TraceWatch } from "@dunlin/wire";
import type { Broker } from "../wiring.ts";

/** How often a watch is told again to every edge, new ones too, with its client's latest filters. */
const RENEW_MS = 1000;
const WATCHES_MAX = 16;
/** Each message is compared with each of a watched client's filters. */
const FILTERS_MAX = 100;

export interface WatchRequest {
  readonly tenant: string;
  readonly filter?: string;
  /** Messages from this client, and those that its subscriptions match. */
  readonly clientId?: string;
}

/** Live traces: which messages someone on some edge has asked to see. */
export class Watches {
  private readonly all = new Map<string, TraceWatch>();
  private readonly listeners = new Map<string, (span: FinishedSpan) => void>();

  constructor(
    private readonly broker: Broker,
    private readonly onChange: () => void,
  ) {
    const { mesh, membership } = broker.node;
    mesh.serve({
      watchTraces: (watch) => {
        this.all.set(watch.id, watch);
        onChange();
        const client = watch.session && broker.connections.clients.get(watch.session);
        return client ? filtersOf(client.subscriptions.all()) : null;
      },
      unwatchTraces: (id) => this.forget((watch) => watch.id === id),
      reportSpans: (spans) => {
        for (const [id, span] of spans) this.listeners.get(id)?.(span);
        return null;
      },
    });
    membership.onChange(() => this.forget(({ edge }) => !membership.has(edge)));
  }

  get isEmpty(): boolean {
    return this.all.size === 0;
  }

  matching(tenant: string, session: string, topic: string): string[] {
    const ids: string[] = [];
    for (const watch of this.all.values()) {
      if (watch.tenant !== tenant) continue;
      if (watch.filter !== undefined && !matches(watch.filter, topic)) continue;
      const isClients =
        watch.session === undefined ||
        watch.session === session ||
        watch.sessionFilters.some((filter) => matches(filter, topic));
      if (isClients) ids.push(watch.id);
    }
    return ids;
  }

  /** Resolves, with the way to stop, once every edge is tracing for it. */
  async start(request: WatchRequest, onSpan: (span: FinishedSpan) => void): Promise<() => void> {
    if (this.listeners.size >= WATCHES_MAX) {
      throw new RangeError(`This edge is already serving ${WATCHES_MAX} live traces.`);
    }
    const { id: edge, scope, mesh } = this.broker.node;
    const { tenant, filter, clientId } = request;
    const id = edge + randomId(systemRandom);
    const session = clientId === undefined ? undefined : keys.session(tenant, clientId);
    this.listeners.set(id, onSpan);
    let watch: TraceWatch = { id, edge, tenant, filter, session, sessionFilters: [] };
    const keepRenewing = async (): Promise<void> => {
      while (await scope.sleep(RENEW_MS).then(() => this.listeners.has(id)))
        watch = await this.tell(watch);
    };
    const stop = (): void => {
      if (this.listeners.delete(id)) scope.spawn(mesh.callEdges("unwatchTraces", id));
    };
    try {
      watch = { ...watch, sessionFilters: await this.storedFilters(session) };
      // The first round may learn the client's filters, and the second spreads them.
      watch = await this.tell(await this.tell(watch));
    } catch (error) {
      stop();
      throw error;
    }
    scope.spawn(keepRenewing());
    return stop;
  }

  private async tell(watch: TraceWatch): Promise<TraceWatch> {
    const { mesh, membership } = this.broker.node;
    const answers = await Promise.all(
      membership.roster.edges.map((edge) => mesh.call(edge, "watchTraces", watch)),
    );
    return { ...watch, sessionFilters: answers.find(Boolean) ?? watch.sessionFilters };
  }

  private async storedFilters(session: string | undefined): Promise<string[]> {
    const { store } = this.broker;
    const inbox = session && (await store.sessions.get(session))?.value.state?.inbox;
    if (!inbox) return [];
    return filtersOf((await storedSubscriptions(store, inbox)).map(({ value }) => value));
  }

  private forget(isOver: (watch: TraceWatch) => boolean): null {
    for (const watch of this.all.values()) if (isOver(watch)) this.all.delete(watch.id);
    this.onChange();
    return null;
  }
}

function filtersOf(subscriptions: readonly { filter: string }[]): string[] {
  return subscriptions.slice(0, FILTERS_MAX).map(({ filter }) => filter);
}

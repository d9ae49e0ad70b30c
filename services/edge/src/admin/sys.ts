import { views } from "@dunlin/admin";
import { createMessage } from "@dunlin/protocol";
import { batched, deferred, type Deferred } from "@dunlin/runtime";
import type { PartitionAnswer } from "@dunlin/wire";
import manifest from "../../../../package.json" with { type: "json" };
import { askPartitions } from "@dunlin/cluster";
import type { Cluster } from "../cluster.ts";
import type { Publisher } from "../publish/publisher.ts";
import type { ConnectorRoutes } from "../routing/connector-routes.ts";
import type { Lookups } from "../routing/lookups.ts";
import { isSubscribed } from "../routing/find-route.ts";
import type { TopicCache } from "../routing/topic-cache.ts";
import type { Session } from "../session/session.ts";
import type { Tenants } from "../tenants/tenants.ts";
import { sumOf } from "./totals.ts";

const INTERVAL_MS = 10_000;
/** However many clients subscribe, reports are at least this far apart. */
const GAP_MS = 500;

interface Reading extends views.Figures, PartitionAnswer<"countStored"> {
  readonly peak: number;
  readonly uptimeMs: number;
}

/** Each topic under `$SYS/broker/`, with its payload. */
const TOPICS = Object.entries<(reading: Reading) => string | number>({
  version: () => `dunlin version ${manifest.version}`,
  uptime: ({ uptimeMs }) => `${Math.floor(uptimeMs / 1000)} seconds`,
  "clients/connected": ({ connections }) => connections,
  "clients/disconnected": ({ offlineSessions }) => offlineSessions,
  "clients/total": ({ connections, offlineSessions }) => connections + offlineSessions,
  "clients/maximum": ({ peak }) => peak,
  "bytes/received": ({ bytesReceived }) => bytesReceived,
  "bytes/sent": ({ bytesSent }) => bytesSent,
  "messages/received": ({ packetsReceived }) => packetsReceived,
  "messages/sent": ({ packetsSent }) => packetsSent,
  "publish/messages/received": ({ messagesReceived }) => messagesReceived,
  "publish/messages/sent": ({ messagesSent }) => messagesSent,
  "publish/messages/dropped": ({ messagesDropped }) => messagesDropped,
  "retained messages/count": ({ retainedTopics }) => retainedTopics,
  "subscriptions/count": ({ subscriptions }) => subscriptions,
}).map(([name, read]) => ({ topic: `$SYS/broker/${name}`, read }));

interface Reporter {
  wanted: Deferred<void>;
  isWanted: boolean;
}

export interface SysDeps {
  readonly cluster: Cluster;
  readonly sessions: ReadonlyMap<string, Session>;
  readonly tenants: Pick<Tenants, "all" | "get">;
  readonly topics: TopicCache;
  readonly lookups: Lookups;
  readonly connectorRoutes: Pick<ConnectorRoutes, "isLoaded" | "hasFilterUnder" | "match">;
  readonly publisher: Pick<Publisher, "publishOwn">;
}

/**
 * Mosquitto's $SYS topics, for each tenant over the whole cluster. The oldest edge publishes them,
 * from when an edge tells it of a subscriber until there is none.
 */
export class Sys {
  private readonly joinedAtMs: number;
  private readonly reporters = new Map<string, Reporter>();
  /** The tenants whose topics we have asked the oldest edge for, on behalf of connectors. */
  private askedForConnectors = new Set<string>();
  private readonly ask: (tenant: string) => Promise<unknown>;

  constructor(private readonly deps: SysDeps) {
    const { mesh, membership, scope } = deps.cluster;
    this.joinedAtMs = scope.clock.nowMs();
    this.ask = batched(scope.clock, (tenants: string[]) =>
      Promise.all([...new Set(tenants)].map((each) => mesh.callAny("edges", 0, "reportSys", each))),
    );
    mesh.serve({ reportSys: (tenant) => this.want(tenant) });
    membership.onChange((roster, previous) => {
      if (roster.edges[0] === previous.edges[0]) return;
      this.askedForConnectors.clear();
      for (const { tenant, subscriptions } of deps.sessions.values()) {
        for (const { filter } of subscriptions.all()) this.onSubscribed(tenant, filter);
      }
    });
  }

  onSubscribed(tenant: string, filter: string): void {
    if (filter.startsWith("$SYS/")) this.deps.cluster.scope.spawn(this.ask(tenant));
  }

  /** Call periodically. A connector counts as a subscriber in each tenant that is in use here. */
  askForConnectors(): void {
    const { tenants, connectorRoutes, cluster } = this.deps;
    if (!connectorRoutes.isLoaded) return;
    const wanted = [...tenants.all.keys()].filter((tenant) =>
      connectorRoutes.hasFilterUnder(tenant, "$SYS"),
    );
    for (const tenant of wanted)
      if (!this.askedForConnectors.has(tenant)) cluster.scope.spawn(this.ask(tenant));
    this.askedForConnectors = new Set(wanted);
  }

  private want(tenant: string): null {
    const running = this.reporters.get(tenant);
    if (running !== undefined) {
      running.isWanted = true;
      running.wanted.resolve();
    } else {
      this.deps.cluster.scope.spawn(this.keepReporting(tenant));
    }
    return null;
  }

  private async keepReporting(tenant: string): Promise<void> {
    const { scope } = this.deps.cluster;
    const reporter: Reporter = { wanted: deferred(), isWanted: true };
    this.reporters.set(tenant, reporter);
    try {
      for (;;) {
        Object.assign(reporter, { wanted: deferred(), isWanted: false });
        if (!(await this.report(tenant)) && !reporter.isWanted) return;
        await scope.sleep(GAP_MS);
        await Promise.race([reporter.wanted.promise, scope.sleep(INTERVAL_MS - GAP_MS)]);
      }
    } finally {
      this.reporters.delete(tenant);
    }
  }

  /** False if nobody subscribes. */
  private async report(tenant: string): Promise<boolean> {
    const { deps } = this;
    const areSubscribed = await Promise.all(
      TOPICS.map(({ topic }) => isSubscribed(deps, tenant, topic)),
    );
    const topics = TOPICS.filter(
      ({ topic }, at) => areSubscribed[at] || deps.connectorRoutes.match(tenant, topic).length > 0,
    );
    if (topics.length === 0) return false;
    const reading = await this.read(tenant);
    if (reading === undefined) return true;
    const nowMs = deps.cluster.scope.clock.nowMs();
    const messages = topics.map(({ topic, read }) =>
      createMessage({ topic, payload: `${read(reading)}`, qos: 0, retain: false }, nowMs),
    );
    await Promise.all(messages.map((message) => deps.publisher.publishOwn(tenant, message)));
    return true;
  }

  /** Undefined for a name that only an operator has used: publishing would make it a tenant. */
  private async read(tenant: string): Promise<Reading | undefined> {
    const { mesh, scope } = this.deps.cluster;
    const [parts, counts] = await Promise.all([
      mesh.callEdges("tenantFigures", tenant),
      askPartitions(this.deps.cluster, "countStored", tenant),
    ]);
    const stored = counts.reduce((a, b) => ({
      offlineSessions: a.offlineSessions + b.offlineSessions,
      retainedTopics: a.retainedTopics + b.retainedTopics,
    }));
    const figures = sumOf(parts);
    const peak = Math.max(
      this.deps.tenants.all.get(tenant)?.clusterPeak ?? 0,
      figures.connections,
      ...parts.map(({ connectionsPeak }) => connectionsPeak),
    );
    if (peak + stored.offlineSessions + stored.retainedTopics === 0) return undefined;
    this.deps.tenants.get(tenant).clusterPeak = peak;
    return { ...figures, ...stored, peak, uptimeMs: scope.clock.nowMs() - this.joinedAtMs };
  }
}

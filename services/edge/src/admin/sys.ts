import { createMessage } from "@dunlin/protocol";
import { batched, deferred, type Deferred } from "@dunlin/runtime";
import manifest from "../../../../package.json" with { type: "json" };
import type { Cluster } from "../cluster.ts";
import type { Publisher } from "../publish/publisher.ts";
import type { Lookups } from "../routing/lookups.ts";
import { isSubscribed } from "../routing/taps.ts";
import type { TopicCache } from "../routing/topic-cache.ts";
import type { Session } from "../session/session.ts";
import type { Tenants } from "../tenants/tenants.ts";
import { sumOf } from "./status.ts";

const INTERVAL_MS = 10_000;
/** However many clients subscribe, reports are at least this far apart. */
const GAP_MS = 500;

const TOPICS = [
  "version",
  "uptime",
  "clients/connected",
  "clients/disconnected",
  "clients/total",
  "clients/maximum",
  "bytes/received",
  "bytes/sent",
  "messages/received",
  "messages/sent",
  "publish/messages/received",
  "publish/messages/sent",
  "publish/messages/dropped",
  "retained messages/count",
  "subscriptions/count",
] as const;

type Topic = (typeof TOPICS)[number];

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
  readonly publisher: Pick<Publisher, "publishOwn">;
}

const fullName = (topic: Topic): string => `$SYS/broker/${topic}`;
const isSysFilter = (filter: string): boolean => filter.startsWith("$SYS/");

/**
 * Mosquitto's $SYS topics, for each tenant over the whole cluster. The oldest edge publishes them,
 * from when an edge tells it of a subscriber until there is none.
 */
export class Sys {
  private readonly joinedAtMs: number;
  private readonly reporters = new Map<string, Reporter>();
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
      for (const { tenant, subscriptions } of deps.sessions.values()) {
        for (const { filter } of subscriptions.all()) this.onSubscribed(tenant, filter);
      }
    });
  }

  onSubscribed(tenant: string, filter: string): void {
    if (isSysFilter(filter)) this.deps.cluster.scope.spawn(this.ask(tenant));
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
      TOPICS.map((topic) => isSubscribed(deps, tenant, fullName(topic))),
    );
    const topics = TOPICS.filter((_, at) => areSubscribed[at]);
    if (topics.length === 0) return false;
    const values = await this.read(tenant);
    if (values === undefined) return true;
    const messages = topics.map((topic) =>
      createMessage(
        { topic: fullName(topic), payload: `${values[topic]}`, qos: 0, retain: false },
        this.deps.cluster.scope.clock.nowMs(),
      ),
    );
    await Promise.all(messages.map((message) => deps.publisher.publishOwn(tenant, message)));
    return true;
  }

  /** Undefined for a name that only an operator has used: publishing would make it a tenant. */
  private async read(tenant: string): Promise<Record<Topic, string | number> | undefined> {
    const [parts, stored] = await Promise.all([
      this.deps.cluster.mesh.callEdges("tenantFigures", tenant),
      this.deps.cluster.mesh.callAny("matchers", 0, "countStored", tenant),
    ]);
    const figures = sumOf(parts);
    const peak = Math.max(
      this.deps.tenants.all.get(tenant)?.clusterPeak ?? 0,
      figures.connections,
      ...parts.map(({ connectionsPeak }) => connectionsPeak),
    );
    if (peak + stored.offlineSessions + stored.retainedTopics === 0) return undefined;
    this.deps.tenants.get(tenant).clusterPeak = peak;
    return {
      version: `dunlin version ${manifest.version}`,
      uptime: `${Math.floor((this.deps.cluster.scope.clock.nowMs() - this.joinedAtMs) / 1000)} seconds`,
      "clients/connected": figures.connections,
      "clients/disconnected": stored.offlineSessions,
      "clients/total": figures.connections + stored.offlineSessions,
      "clients/maximum": peak,
      "bytes/received": figures.bytesReceived,
      "bytes/sent": figures.bytesSent,
      "messages/received": figures.packetsReceived,
      "messages/sent": figures.packetsSent,
      "publish/messages/received": figures.messagesReceived,
      "publish/messages/sent": figures.messagesSent,
      "publish/messages/dropped": figures.messagesDropped,
      "retained messages/count": stored.retainedTopics,
      "subscriptions/count": figures.subscriptions,
    };
  }
}

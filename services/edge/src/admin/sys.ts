import { createMessage } from "@dunlin/protocol";
import { batched, deferred, systemClock, type Deferred } from "@dunlin/runtime";
import manifest from "../../../../package.json" with { type: "json" };
import type { Broker } from "../wiring.ts";
import { askEdges } from "./peers.ts";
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

const fullName = (topic: Topic): string => `$SYS/broker/${topic}`;
const isSysFilter = (filter: string): boolean => filter.startsWith("$SYS/");

/**
 * Mosquitto's $SYS topics, for each tenant over the whole cluster. The oldest edge publishes them,
 * from when an edge tells it of a subscriber until there is none.
 */
export class Sys {
  private readonly joinedAtMs = Date.now();
  private readonly reporters = new Map<string, Reporter>();
  private readonly ask = batched(systemClock, (tenants: string[]) => {
    const { mesh } = this.broker.node;
    return Promise.all(
      [...new Set(tenants)].map((tenant) => mesh.callAny("edges", 0, "reportSys", tenant)),
    );
  });

  constructor(private readonly broker: Broker) {
    const { mesh, membership } = broker.node;
    mesh.serve({ reportSys: (tenant) => this.want(tenant) });
    membership.onChange((roster, previous) => {
      if (roster.edges[0] === previous.edges[0]) return;
      for (const { tenant, subscriptions } of broker.connections.clients.values()) {
        for (const { filter } of subscriptions.all()) this.onSubscribed(tenant, filter);
      }
    });
  }

  onSubscribed(tenant: string, filter: string): void {
    if (isSysFilter(filter)) this.broker.node.scope.spawn(this.ask(tenant));
  }

  private want(tenant: string): null {
    const running = this.reporters.get(tenant);
    if (running !== undefined) {
      running.isWanted = true;
      running.wanted.resolve();
    } else {
      this.broker.node.scope.spawn(this.keepReporting(tenant));
    }
    return null;
  }

  private async keepReporting(tenant: string): Promise<void> {
    const { scope } = this.broker.node;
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
    const { broker } = this;
    const areSubscribed = await Promise.all(
      TOPICS.map((topic) => broker.isSubscribed(tenant, fullName(topic))),
    );
    const topics = TOPICS.filter((_, at) => areSubscribed[at]);
    if (topics.length === 0) return false;
    const values = await this.read(tenant);
    if (values === undefined) return true;
    const messages = topics.map((topic) =>
      createMessage(
        { topic: fullName(topic), payload: `${values[topic]}`, qos: 0, retain: false },
        Date.now(),
      ),
    );
    await Promise.all(messages.map((message) => broker.publishOwn(tenant, message)));
    return true;
  }

  /** Undefined for a name that only an operator has used: publishing would make it a tenant. */
  private async read(tenant: string): Promise<Record<Topic, string | number> | undefined> {
    const [parts, stored] = await Promise.all([
      askEdges(this.broker, "tenantFigures", tenant),
      this.broker.node.mesh.callAny("matchers", 0, "countStored", tenant),
    ]);
    const figures = sumOf(parts);
    const peak = Math.max(
      this.broker.tenants.all.get(tenant)?.clusterPeak ?? 0,
      figures.connections,
      ...parts.map(({ connectionsPeak }) => connectionsPeak),
    );
    if (peak + stored.offlineSessions + stored.retainedTopics === 0) return undefined;
    this.broker.tenants.get(tenant).clusterPeak = peak;
    return {
      version: `dunlin version ${manifest.version}`,
      uptime: `${Math.floor((Date.now() - this.joinedAtMs) / 1000)} seconds`,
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

import { hostname } from "node:os";
import { Reloading, type Source } from "@dunlin/access";
import type { views } from "@dunlin/admin";
import { PartitionLinks, runMember, StoredConnectors, type ClusterOptions } from "@dunlin/cluster";
import { gauge, type Metric, type Service } from "@dunlin/telemetry";
import type { InboxLimits } from "@dunlin/wire";
import type { ConnectorConfig } from "./config/connector.ts";
import { openFarSide } from "./kinds/open.ts";
import { Claims } from "./run/claims.ts";

export interface ConnectorOptions extends ClusterOptions {
  readonly file: Source<readonly ConnectorConfig[]>;
  /** For the inboxes of messages that are set aside. */
  readonly limits: InboxLimits;
}

const COUNTERS: Record<keyof views.ConnectorRun["counts"], [name: string, help: string]> = {
  sent: ["sent", "Messages that a connector's far side has taken."],
  setAside: ["refused", "Messages that a connector's far side will never take."],
  expired: ["expired", "Messages that expired while they waited for a connector."],
  received: ["received", "Messages from a connector's far side that were published."],
  discarded: ["discarded", "Messages from a connector's far side that could never be published."],
};

/** Reads the connectors file, joins the cluster, and runs this process's share of the connectors. */
export function startConnectors(options: ConnectorOptions): Service {
  /** Unset while the process is not a member of the cluster. */
  let current: Claims | undefined;
  const file = new Reloading(options.file, options.log, () => current?.onReload());

  const service = runMember("connector", options, (member) => {
    const { id, scope, membership, mesh } = member;
    const partitions = new PartitionLinks(member, options.limits);
    const stored = new StoredConnectors(member, partitions);
    const claims = (current = new Claims({ member, partitions, stored, file, openFarSide }));
    scope.onEnd(() => (current = undefined));
    const joinedAtMs = scope.clock.nowMs();
    mesh.serve({
      connectorStatus: () => ({
        id,
        release: membership.release,
        host: hostname(),
        joinedAtMs,
        memoryBytes: process.memoryUsage.rss(),
        connectors: [...claims.running.keys()].sort(),
        failedReloads: file.failure ? [file.failure] : [],
      }),
    });
    return {
      isReady: () => claims.hasSettled,
      metrics: () => metricsOf(claims, file.failure !== undefined),
      windDownMs: () => 0,
      windDown: () => claims.handOverAll(),
    };
  });
  return { ...service, stop: () => service.stop().finally(() => file.close()) };
}

function metricsOf({ running, tallies }: Claims, hasReloadFailed: boolean): Metric[] {
  const counters = Object.entries(COUNTERS).map(([count, [name, help]]): Metric => ({
    name: `connector_${name}_total`,
    help,
    type: "counter",
    value: Array.from(tallies, ([connector, { counts }]) => [
      { connector },
      counts[count as keyof typeof counts],
    ]),
  }));
  return [
    ...counters,
    gauge("connectors_running", "Connectors that this process runs.", running.size),
    gauge(
      "connectors_reload_failed",
      "1 while the connectors file, or a file that it names, cannot be read again.",
      Number(hasReloadFailed),
    ),
  ];
}

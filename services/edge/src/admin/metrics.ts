import type { Access } from "@dunlin/access";
import { gauge, type Metric } from "@dunlin/telemetry";
import type { Budget } from "../delivery/budget.ts";
import type { Directory } from "../groups/directory.ts";
import type { StoreWatch } from "../journal/store-watch.ts";
import type { Drops } from "../observe/drops.ts";
import type { History } from "../observe/history.ts";
import type { RefusedConnects } from "../observe/refused-connects.ts";
import { addStats, Stats } from "../observe/stats.ts";
import type { Router } from "../publish/router.ts";
import type { Lookups } from "../routing/lookups.ts";
import type { Tenants } from "../tenants/tenants.ts";

/** No tenant can have this name. */
const OTHER_TENANTS = "(other)";

const BY_TENANT: [name: string, figure: keyof Stats, help: string][] = [
  ["connections", "connections", "Connected clients"],
  ["subscriptions", "subscriptions", "Subscriptions of connected clients"],
  ["connects_total", "connects", "Connections accepted"],
  ["messages_received_total", "messagesReceived", "Messages published by clients"],
  ["messages_sent_total", "messagesSent", "Messages sent to clients"],
  ["messages_dropped_total", "messagesDropped", "Messages dropped"],
  ["received_bytes_total", "bytesReceived", "Bytes read from connected clients"],
  ["sent_bytes_total", "bytesSent", "Bytes written to connected clients"],
];

export interface MetricsDeps {
  readonly tenants: Pick<Tenants, "allStats" | "named" | "unnamedStats">;
  readonly refusedConnects: Pick<RefusedConnects, "byReason">;
  readonly drops: Pick<Drops, "totals" | "refusals">;
  readonly history: Pick<History, "disconnectsByReason">;
  readonly lookups: Pick<Lookups, "hits" | "missCount">;
  readonly router: Pick<Router, "fanOut" | "latency">;
  readonly budget: Pick<Budget, "bytes">;
  readonly unsettled: { readonly bytes: number };
  readonly directory: Pick<Directory, "dispatchers">;
  readonly storeWatch: Pick<StoreWatch, "isFull">;
  readonly access: Access;
}

export function edgeMetrics(deps: MetricsDeps): Metric[] {
  const { tenants, drops, history, lookups, router, budget, unsettled, storeWatch } = deps;
  const total = sumOf(tenants.allStats());
  const groups = [...deps.directory.dispatchers.values()];
  const groupQueueBytes = groups.reduce((sum, { queue }) => sum + queue.bytes, 0);
  const disconnects = byReason(history.disconnectsByReason);
  const refusedConnects = byReason(deps.refusedConnects.byReason);

  return [
    gauge("connections", "Connected clients.", total.connections),
    gauge("subscriptions", "Subscriptions of connected clients.", total.subscriptions),
    counter("connects_total", "Connections accepted.", total.connects),
    counter("connects_refused_total", "CONNECTs refused, by reason.", refusedConnects),
    counter("messages_received_total", "Messages published by clients.", total.messagesReceived),
    counter("messages_sent_total", "Messages sent to clients.", total.messagesSent),
    counter(
      "messages_without_subscriber_total",
      "Messages that matched no subscription. This is not a loss.",
      total.messagesWithNoSubscriber,
    ),
    counter("received_bytes_total", "Bytes read from connected clients.", total.bytesReceived),
    counter("sent_bytes_total", "Bytes written to connected clients.", total.bytesSent),
    counter("messages_dropped_total", "Messages dropped, by reason.", byReason(drops.totals)),
    counter("messages_refused_total", "Publishes refused, by reason.", byReason(drops.refusals)),
    counter("disconnects_total", "Connections ended, by reason.", disconnects),
    counter("route_cache_hits_total", "Messages routed with no lookup of their own.", lookups.hits),
    counter("route_cache_misses_total", "Topics looked up on the matchers.", lookups.missCount),
    gauge("queued_bytes", "Memory held for clients that are behind.", budget.bytes),
    gauge("unsettled_bytes", "Memory held by publishes that wait.", unsettled.bytes),
    gauge("groups_dispatched", "Share groups that this edge dispatches.", groups.length),
    gauge("group_queued_bytes", "QoS 0 that waits for a group's members.", groupQueueBytes),
    gauge("store_full", "1 while the store is at its limit.", Number(storeWatch.isFull)),
    reloadFailed(deps.access),
    ...byTenant(tenants),
    {
      name: "fanout_targets",
      help: "Local subscribers, other edges, inboxes and groups that a message was sent to.",
      type: "histogram",
      value: router.fanOut,
    },
    {
      name: "publish_duration_seconds",
      help: "From a message's arrival until every recipient's edge or inbox has it. Sampled.",
      type: "histogram",
      value: router.latency,
    },
  ];
}

function byTenant(tenants: MetricsDeps["tenants"]): Metric[] {
  const all = [...tenants.named, [OTHER_TENANTS, sumOf(tenants.unnamedStats())] as const];
  const used = all.filter(([, stats]) => Object.values(stats).some(Boolean));
  return BY_TENANT.map(([name, figure, help]) =>
    (name.endsWith("_total") ? counter : gauge)(
      `tenant_${name}`,
      `${help}, by tenant.`,
      used.map(([tenant, stats]) => [{ tenant }, stats[figure]]),
    ),
  );
}

function sumOf(parts: readonly Stats[]): Stats {
  const sum = new Stats();
  for (const stats of parts) addStats(sum, stats);
  return sum;
}

function counter(name: string, help: string, value: Parameters<typeof gauge>[2]): Metric {
  return { name, help, type: "counter", value };
}

function byReason(counts: Map<string, number>): [{ reason: string }, number][] {
  return [...counts].map(([reason, count]) => [{ reason }, count]);
}

function reloadFailed({ reloadables }: Access): Metric {
  const bySetting = new Map(reloadables.map(({ setting }) => [setting, 0]));
  for (const { failure } of reloadables) if (failure) bySetting.set(failure.setting, 1);
  return gauge(
    "reload_failed",
    "1 while what a setting names cannot be read again, and its last good version stays.",
    [...bySetting].map(([setting, value]) => [{ setting }, value]),
  );
}

import type { Access } from "@dunlin/access";
import type { Quota } from "@dunlin/store";
import { gauge, type Metric } from "@dunlin/telemetry";
import type { Budget } from "../delivery/budget.ts";
import type { Directory } from "../groups/directory.ts";
import type { Drops } from "../observe/drops.ts";
import type { History } from "../observe/history.ts";
import type { Stats } from "../observe/stats.ts";
import type { Router } from "../publish/router.ts";
import type { Lookups } from "../routing/lookups.ts";
import type { Tenants } from "../tenants/tenants.ts";

const FROM_STATS: [name: string, type: "counter" | "gauge", keyof Stats, help: string][] = [
  ["connections", "gauge", "connections", "Connected clients."],
  ["subscriptions", "gauge", "subscriptions", "Subscriptions of connected clients."],
  ["connects_total", "counter", "connects", "Connections accepted."],
  ["messages_received_total", "counter", "messagesReceived", "Messages published by clients."],
  ["messages_sent_total", "counter", "messagesSent", "Messages sent to clients."],
  [
    "messages_without_subscriber_total",
    "counter",
    "messagesWithNoSubscriber",
    "Messages that matched no subscription. This is not a loss.",
  ],
  ["received_bytes_total", "counter", "bytesReceived", "Bytes read from connected clients."],
  ["sent_bytes_total", "counter", "bytesSent", "Bytes written to connected clients."],
];

export interface MetricsDeps {
  readonly tenants: Pick<Tenants, "allStats">;
  readonly drops: Pick<Drops, "totals" | "refusals">;
  readonly history: Pick<History, "disconnectsByReason">;
  readonly lookups: Pick<Lookups, "hits" | "missCount">;
  readonly router: Pick<Router, "fanOut" | "latency">;
  readonly budget: Pick<Budget, "bytes">;
  readonly unsettled: { readonly bytes: number };
  readonly directory: Pick<Directory, "dispatchers">;
  readonly quota: Pick<Quota, "isFull">;
  readonly access: Access;
}

export function edgeMetrics(deps: MetricsDeps): Metric[] {
  const { tenants, drops, history, lookups, router, budget, directory, quota } = deps;
  const total = (field: keyof Stats): number =>
    tenants.allStats().reduce((sum, stats) => sum + stats[field], 0);
  const byReason = (counts: Map<string, number>): [Record<string, string>, number][] =>
    [...counts].map(([reason, count]) => [{ reason }, count]);
  const counter = (
    name: string,
    help: string,
    value: number | ReturnType<typeof byReason>,
  ): Metric => ({ name, help, type: "counter", value });
  const groupQueueBytes = [...directory.dispatchers.values()].reduce(
    (sum, { queue }) => sum + queue.bytes,
    0,
  );

  return [
    ...FROM_STATS.map(([name, type, field, help]) => ({ name, type, help, value: total(field) })),
    counter("messages_dropped_total", "Messages dropped, by reason.", byReason(drops.totals)),
    counter("messages_refused_total", "Publishes refused, by reason.", byReason(drops.refusals)),
    counter(
      "disconnects_total",
      "Connections ended, by reason.",
      byReason(history.disconnectsByReason),
    ),
    counter("route_cache_hits_total", "Messages routed with no lookup of their own.", lookups.hits),
    counter("route_cache_misses_total", "Topics looked up on the matchers.", lookups.missCount),
    gauge("queued_bytes", "Memory held for clients that are behind.", budget.bytes),
    gauge("unsettled_bytes", "Memory held by publishes that wait.", deps.unsettled.bytes),
    gauge(
      "groups_dispatched",
      "Share groups that this edge dispatches.",
      directory.dispatchers.size,
    ),
    gauge("group_queued_bytes", "Live messages that wait for a group's members.", groupQueueBytes),
    gauge("store_full", "1 while publishes that need the store are refused.", Number(quota.isFull)),
    reloadFailed(deps.access),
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

function reloadFailed({ reloadables }: Access): Metric {
  const bySetting = new Map(reloadables.map(({ setting }) => [setting, 0]));
  for (const { failure } of reloadables) if (failure) bySetting.set(failure.setting, 1);
  return {
    name: "reload_failed",
    help: "1 while what a setting names cannot be read again, and its last good version stays.",
    type: "gauge",
    value: [...bySetting].map(([setting, value]) => [{ setting }, value]),
  };
}

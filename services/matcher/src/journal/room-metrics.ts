import { views } from "@dunlin/admin";
import type { PartitionState, Room } from "@dunlin/store";
import { gauge, type Metric } from "@dunlin/telemetry";
import { kindOf } from "./holders.ts";

/** What holds the room. No label names anybody, since metrics need no token: `dunlin status` does that. */
export function roomMetrics(room: Room, states: readonly PartitionState[]): Metric[] {
  const { options: kinds } = views.holder.shape.kind;
  const byKind = new Map(kinds.map((kind) => [kind, { bytes: 0, largest: 0, missing: 0 }]));
  let tenantFullness = 0;
  for (const state of states) {
    for (const inbox of state.inboxes.values()) {
      if (inbox.count + inbox.missedCount === 0) continue;
      const held = byKind.get(kindOf(state, inbox))!;
      held.bytes += inbox.bytes;
      held.largest = Math.max(held.largest, inbox.bytes);
      if (inbox.missedCount > 0) held.missing++;
    }
  }
  for (const tenant of new Set(states.flatMap(({ accounts }) => [...accounts.byTenant.keys()])))
    tenantFullness = Math.max(tenantFullness, room.tenantFullness(tenant));
  const ofEachKind = (name: "bytes" | "largest" | "missing"): [{ holder: string }, number][] =>
    Array.from(byKind, ([holder, held]) => [{ holder }, held[name]]);
  const { journalBytes, bucketBytes } = room.footprint;
  const limit = gauge("store_limit_bytes", "The limit on the store.", room.bytesMax);
  return [
    gauge(
      "store_bytes",
      "In the journals and the retained bucket. Every matcher counts it all.",
      journalBytes + bucketBytes,
    ),
    ...(room.bytesMax < Infinity ? [limit] : []),
    gauge(
      "store_fullness_ratio",
      "At 1, publishes that need the store are refused.",
      room.fullness,
    ),
    gauge(
      "tenant_fullness_ratio",
      "Of the tenant that is nearest to its max-stored-bytes.",
      tenantFullness,
    ),
    gauge(
      "backlog_bytes",
      "In the inboxes of this matcher's partitions. A message counts for each.",
      ofEachKind("bytes"),
    ),
    gauge("backlog_largest_bytes", "The largest of those inboxes.", ofEachKind("largest")),
    gauge(
      "overflowed_inboxes",
      "Those that have dropped messages since their client last connected.",
      ofEachKind("missing"),
    ),
  ];
}

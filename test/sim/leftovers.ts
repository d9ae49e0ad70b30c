// When every session, subscription and retained value has been removed, nothing may be left.
import { streams } from "@dunlin/wire";
import type { SimCluster } from "./cluster.ts";
import type { NatsModel } from "./nats/model.ts";

const { members, ...STORE } = streams;

const IDLE_METRICS = {
  edge: ["connections", "subscriptions", "queued_bytes", "unsettled_bytes", "groups_dispatched"],
  matcher: ["shard_filters", "retained_topics"],
};

/** An idle process has its periodic timers and requests, and some for each peer. */
const IDLE_TIMERS_MAX = 20;

export function findLeftovers(cluster: SimCluster, nats: NatsModel): string[] {
  const found: string[] = [];
  for (const { name } of Object.values(STORE)) {
    for (const { subject, data } of nats.entries(name).slice(0, 3)) {
      found.push(`${name} still has ${subject}: ${JSON.stringify(data.toString().slice(0, 400))}`);
    }
  }
  const processes = cluster.living();
  const leaseCount = nats.entries(members.name).length - 1;
  if (leaseCount !== processes.length) {
    found.push(`${processes.length} processes have ${leaseCount} leases`);
  }
  for (const process of processes) {
    for (const name of IDLE_METRICS[process.tier]) {
      const value = process.metric(name);
      if (value !== 0) found.push(`${process.name} has a ${name} of ${value}`);
    }
    const { pendingCount } = process.clock;
    if (pendingCount > IDLE_TIMERS_MAX) found.push(`${process.name} has ${pendingCount} timers`);
  }
  return found;
}

// When every session, subscription and retained value has been removed, nothing may be left.
import { Loader, type Log } from "@dunlin/store";
import { journalStream, LEASES, streams } from "@dunlin/wire";
import type { SimCluster } from "./cluster.ts";
import type { NatsModel } from "./nats/model.ts";

const BUCKETS = [streams.retained, streams.groups];

const IDLE_METRICS = {
  edge: ["connections", "subscriptions", "queued_bytes", "unsettled_bytes", "groups_dispatched"],
  matcher: [
    "shard_filters",
    "retained_topics",
    "sessions",
    "groups",
    "waiting_messages",
    "unwritten_bytes",
  ],
};

/** An idle process has its periodic timers and requests, and some for each peer. */
const IDLE_TIMERS_MAX = 20;
/** Cleaning leaves this much garbage alone. */
const JOURNAL_BYTES_MAX = 33 * 1024;

export function findLeftovers(
  cluster: SimCluster,
  nats: NatsModel,
  partitionCount: number,
): string[] {
  const found: string[] = [];
  for (const { name } of BUCKETS) {
    for (const { subject, data } of nats.entries(name).slice(0, 3)) {
      found.push(`${name} still has ${subject}: ${JSON.stringify(data.toString().slice(0, 400))}`);
    }
  }
  for (let partition = 0; partition < partitionCount; partition++) {
    const { name } = journalStream(partition);
    const bytes = nats.entries(name).reduce((sum, entry) => sum + entry.bytes, 0);
    if (bytes > JOURNAL_BYTES_MAX) found.push(`${name} still has ${bytes} bytes`);
  }
  const processes = cluster.living();
  const leaseCount = nats.entries(LEASES.name).length;
  if (leaseCount !== processes.length) {
    found.push(`${processes.length} processes have ${leaseCount} leases`);
  }
  for (const process of processes) {
    for (const name of IDLE_METRICS[process.tier]) {
      const value = process.metric(name);
      if (value !== 0) found.push(`${process.name} has a ${name} of ${value}`);
    }
    const { pendingCount } = process.clock;
    if (pendingCount > IDLE_TIMERS_MAX + partitionCount)
      found.push(`${process.name} has ${pendingCount} timers`);
  }
  return found;
}

/** What a new owner would find in the journals. */
export async function findStoredLeftovers(
  nats: NatsModel,
  partitionCount: number,
): Promise<string[]> {
  const found: string[] = [];
  for (let partition = 0; partition < partitionCount; partition++) {
    const { name, prefix } = journalStream(partition);
    const entries = nats.entries(name).map(({ subject, seq, data }) => ({
      key: subject.slice(prefix.length),
      revision: seq,
      value: data,
    }));
    const loader = new Loader({
      name,
      get: async (key) => entries.findLast((entry) => entry.key === key),
      scan: async ({ from = 0, onEntry }) =>
        entries.filter(({ revision }) => revision >= from).forEach(onEntry),
    } satisfies Partial<Log> as Log);
    await loader.catchUp();
    const { sessions, groups, inboxes, table, retained, unannounced } = loader.state;
    const sizes = {
      sessions,
      groups,
      inboxes,
      unannounced,
      topics: retained.byKey,
      messages: { size: table.count },
    };
    for (const [what, { size }] of Object.entries(sizes))
      if (size > 0) found.push(`${name} loads with ${size} ${what}`);
  }
  return found;
}

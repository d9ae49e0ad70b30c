import type { views } from "@dunlin/admin";
import type { Scope } from "@dunlin/runtime";
import { expiresAtMs, type Store } from "@dunlin/store";
import { keys } from "@dunlin/wire";

/** A result is kept for this many times as long as it took, which caps its share of our time. */
const KEPT_FACTOR = 20;

/** Shares a costly reading between callers. A small cluster's is as good as never stale. */
export function rationed<T>(scope: Scope, read: () => Promise<T>): () => Promise<T> {
  let reading: Promise<T> | undefined;
  const forget = (): void => (reading = undefined);
  return () => {
    if (reading !== undefined) return reading;
    const startedAtMs = scope.clock.monotonicMs();
    reading = read();
    const keptMs = (): number => (scope.clock.monotonicMs() - startedAtMs) * KEPT_FACTOR;
    reading.then(() => scope.sleep(keptMs())).then(forget, forget);
    return reading;
  };
}

export type OfflineSessions = Map<string, views.OfflineSession[]>;

/** By tenant. Keys are hashes, so it takes a pass over the whole bucket. */
export async function readOfflineSessions({ sessions }: Store): Promise<OfflineSessions> {
  // A record that is rewritten during the pass comes twice.
  const byKey = new Map<string, [string, views.OfflineSession]>();
  await sessions.bucket.scan({
    onEntry: (entry) => {
      if (keys.inboxOfDiscard(entry.key) !== undefined) return;
      const record = sessions.decode(entry).value;
      byKey.delete(entry.key);
      if (record.owner !== undefined || record.state === undefined) return;
      const { tenant, clientId, offlineSinceMs = 0 } = record;
      const endMs = expiresAtMs(record);
      const session = {
        clientId,
        offlineSinceMs,
        expiresAtMs: endMs === Infinity ? undefined : endMs,
      };
      byKey.set(entry.key, [tenant, session]);
    },
    onRemoval: (key) => byKey.delete(key),
  });
  const byTenant: OfflineSessions = new Map();
  for (const [tenant, session] of byKey.values()) {
    if (byTenant.get(tenant)?.push(session) === undefined) byTenant.set(tenant, [session]);
  }
  return byTenant;
}

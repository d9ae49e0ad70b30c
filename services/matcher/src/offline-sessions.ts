import type { views } from "@dunlin/admin";
import { expiresAtMs, type Records, type SessionRecord } from "@dunlin/store";
import { keys } from "@dunlin/wire";

export type OfflineSessions = Map<string, views.OfflineSession[]>;

/** By tenant. Keys are hashes, so it takes a pass over the whole bucket. */
export async function readOfflineSessions(
  sessions: Records<SessionRecord>,
): Promise<OfflineSessions> {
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

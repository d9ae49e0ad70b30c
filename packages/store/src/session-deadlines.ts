import { NEVER_EXPIRES } from "@dunlin/protocol";
import type { SessionRecord } from "@dunlin/wire";

/** When a session that has no connection ends. */
export function expiresAtMs(record: SessionRecord): number {
  const seconds = record.state?.expirySeconds ?? 0;
  return seconds === NEVER_EXPIRES ? Infinity : afterOffline(record, seconds);
}

/** After its delay or at the session's end, whichever comes first [MQTT5-3.1.2-8]. */
export function willDueAtMs(record: SessionRecord): number {
  if (record.will === undefined) return Infinity;
  return Math.min(afterOffline(record, record.will.delaySeconds), expiresAtMs(record));
}

/** When a session that has no connection next needs an edge's attention. */
export function nextDueAtMs(record: SessionRecord): number {
  if (record.connection !== undefined) return 0;
  return Math.min(willDueAtMs(record), expiresAtMs(record));
}

/** What has no delay is due by every clock, even one behind that which dated the record. */
function afterOffline({ offlineSinceMs = 0 }: SessionRecord, seconds: number): number {
  return seconds === 0 ? 0 : offlineSinceMs + seconds * 1000;
}

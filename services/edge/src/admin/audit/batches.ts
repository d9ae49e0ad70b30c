// How records lie in the store: in batches, under keys that give each kind a bounded share of it.
import { hash } from "node:crypto";
import type { AuditRecord } from "@dunlin/admin";
import { AUDIT_BATCH_BYTES_MAX } from "@dunlin/store";
import type { Random } from "@dunlin/runtime";
import { checkFormatVersion, decoding, writtenVersion } from "@dunlin/wire";

/** Records that wait together and share a bound in the store. It is also their key there. */
export type Lane = `${AuditRecord["kind"] | "other"}.${string}`;

const CLUSTER_CHANGES: Lane = "change.operator";
const FRAME_BYTES = '{"v":1,"records":[]}'.length;

/**
 * Strangers have a lane, and so push out no refusal of an operator. The operators who are held to
 * `ownTenant` have two, and so push out nobody else's records, nor their own changes with reads.
 */
export function laneOf({ kind, operator }: AuditRecord, ownTenant: string | undefined): Lane {
  if (operator === undefined) return "refusal.stranger";
  if (ownTenant === undefined) return `${kind}.operator`;
  // A tenant's name can be long, and can hold dots.
  return `${kind === "change" ? kind : "other"}.${hash("sha256", ownTenant).slice(0, 16)}`;
}

/** The most urgent of some lanes: the cluster's changes, then tenants' changes, then the first. */
export function firstOf(lanes: readonly Lane[]): Lane | undefined {
  if (lanes.includes(CLUSTER_CHANGES)) return CLUSTER_CHANGES;
  return lanes.find((lane) => lane.startsWith("change.")) ?? lanes[0];
}

/** The cluster's changes are spread over so many keys that only the whole store limits them. */
export function keyOf(lane: Lane, random: Random): string {
  return lane === CLUSTER_CHANGES ? `change.${random.hex(2).slice(1)}` : lane;
}

/** The keys that may hold records of a kind. */
export function keysOf(kind: AuditRecord["kind"] | undefined): string {
  return kind === "change" ? "change.*" : "*.*";
}

/** As many of the first records as fit in one batch. */
export function encodeBatch(records: readonly AuditRecord[]): { value: Buffer; count: number } {
  let [count, bytes] = [0, FRAME_BYTES];
  for (const record of records) {
    bytes += Buffer.byteLength(JSON.stringify(record)) + 1;
    if (count > 0 && bytes > AUDIT_BATCH_BYTES_MAX) break;
    count++;
  }
  const batch = { v: writtenVersion("audit"), records: records.slice(0, count) };
  return { value: Buffer.from(JSON.stringify(batch)), count };
}

export function decodeBatch(value: Buffer): AuditRecord[] {
  const what = "a part of the audit log";
  return decoding(what, () => {
    const { v, records } = JSON.parse(value.toString()) as { v: number; records: AuditRecord[] };
    checkFormatVersion("audit", v, what);
    return [...records];
  });
}

// How records lie in the store: in batches, under keys that give each kind a bounded share of it.
import { AUDIT_KINDS, type AuditRecord } from "@dunlin/admin";
import { AUDIT_BATCH_BYTES_MAX } from "@dunlin/store";
import type { Random } from "@dunlin/runtime";
import { checkFormatVersion, decoding, writtenVersion } from "@dunlin/wire";

/** Refusals of strangers have their own, so that they push out no refusal of an operator. */
export const LANES = [...AUDIT_KINDS, "stranger"] as const;
export type Lane = (typeof LANES)[number];

const FRAME_BYTES = '{"v":1,"records":[]}'.length;

export function laneOf({ kind, operator }: AuditRecord): Lane {
  return operator === undefined ? "stranger" : kind;
}

/** Changes are spread over so many keys that only the size of the whole store limits them. */
export function keyOf(lane: Lane, random: Random): string {
  if (lane === "change") return `change.${random.hex(2).slice(1)}`;
  return lane === "stranger" ? "refusal.stranger" : `${lane}.operator`;
}

export function keysOf(kind: AuditRecord["kind"] | undefined): string {
  return `${kind ?? "*"}.*`;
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

import type { AuditRecord, Output, Parsed } from "@dunlin/admin";
import type { AuditStore } from "@dunlin/store";
import { isDamage } from "@dunlin/wire";
import { decodeBatch, keysOf } from "./batches.ts";

/** A page ends after so many, even if none of them has matched. */
const BATCHES_READ_MAX = 1000;

/** In the order stored. A cursor is a batch's revision, and how many of its records have been read. */
export async function readAudit(
  store: AuditStore,
  { tenant, operator, kind, sinceMs, after, limit }: Parsed<"listAudit">,
): Promise<Output<"listAudit">> {
  const isWanted = (record: AuditRecord): boolean =>
    record.atMs >= sinceMs &&
    (kind === undefined || record.kind === kind) &&
    (tenant === undefined || record.tenant === tenant) &&
    (operator === undefined || record.operator === operator);
  let [revision = 0, readCount = 0] = after?.split(".").map(Number) ?? [
    await firstSince(store, sinceMs),
  ];
  const items: AuditRecord[] = [];
  for (let batchCount = 0; batchCount < BATCHES_READ_MAX; batchCount++) {
    const batch = await store.next(keysOf(kind), revision);
    if (batch === undefined) return { items };
    for (const [at, record] of recordsOf(batch.value).entries()) {
      if ((batch.revision === revision && at < readCount) || !isWanted(record)) continue;
      if (items.length === limit) return { items, next: `${batch.revision}.${at}` };
      items.push(record);
    }
    [revision, readCount] = [batch.revision + 1, 0];
  }
  return { items, next: `${revision}.0` };
}

/** One damaged batch must not hide all that follow it. */
function recordsOf(value: Buffer): AuditRecord[] {
  try {
    return decodeBatch(value);
  } catch (error) {
    if (isDamage(error)) return [];
    throw error;
  }
}

/** A record is stored after it is made, so no batch before this revision has one that is wanted. */
async function firstSince(store: AuditStore, sinceMs: number): Promise<number> {
  let [low, high] = [1, (await store.lastRevision()) + 1];
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    const batch = await store.next(keysOf(undefined), middle);
    if (batch === undefined || batch.storedAtMs >= sinceMs) high = middle;
    else low = batch.revision + 1;
  }
  return low;
}

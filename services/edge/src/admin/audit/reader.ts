import type { AuditRecord, Output, Parsed } from "@dunlin/admin";
import type { AuditBatch, AuditStore } from "@dunlin/store";
import { isDamage } from "@dunlin/wire";
import { decodeBatch, keysOf } from "./batches.ts";

/** A page ends after so many, even if none of them has matched. */
const BATCHES_READ_MAX = 1000;

/**
 * In the order stored, or its reverse. A cursor is a batch's revision, and how many of its records
 * have been read.
 */
export async function readAudit(
  store: AuditStore,
  { tenant, operator, kind, sinceMs, order, after, limit }: Parsed<"listAudit">,
): Promise<Output<"listAudit">> {
  const isWanted = (record: AuditRecord): boolean =>
    record.atMs >= sinceMs &&
    (kind === undefined || record.kind === kind) &&
    (tenant === undefined || record.tenant === tenant) &&
    (operator === undefined || record.operator === operator);
  const isBackwards = order === "newest";
  let [revision = 0, readCount = 0] = after?.split(".").map(Number) ?? [
    await (isBackwards ? store.lastRevision() : firstSince(store, sinceMs)),
  ];
  const items: AuditRecord[] = [];
  for (let batchCount = 0; batchCount < BATCHES_READ_MAX; batchCount++) {
    const batch = await (isBackwards
      ? previous(store, keysOf(kind), revision)
      : store.next(keysOf(kind), revision));
    if (batch === undefined || (isBackwards && batch.storedAtMs < sinceMs)) return { items };
    const records = recordsOf(batch.value);
    for (const [at, record] of (isBackwards ? records.reverse() : records).entries()) {
      if ((batch.revision === revision && at < readCount) || !isWanted(record)) continue;
      if (items.length === limit) return { items, next: `${batch.revision}.${at}` };
      items.push(record);
    }
    [revision, readCount] = [batch.revision + (isBackwards ? -1 : 1), 0];
  }
  return { items, next: `${revision}.0` };
}

/**
 * The last batch at or before a revision. NATS looks only forwards, so this steps back in strides
 * that double until it meets a batch, and then halves what lies between.
 */
async function previous(
  store: AuditStore,
  key: string,
  revision: number,
): Promise<AuditBatch | undefined> {
  let found: AuditBatch | undefined;
  for (let high = revision, stride = 1; high > (found?.revision ?? 0); stride *= 2) {
    const from = found ? Math.ceil((found.revision + high) / 2) : Math.max(high - stride + 1, 1);
    const batch = await store.next(key, from);
    if (batch !== undefined && batch.revision <= high) found = batch;
    else high = from - 1;
  }
  return found;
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

// Orders on which the members that give a list and the one that merges it must agree.
import type { OfflineSession } from "./views/index.ts";

/** How many of those that hold the most room are named. */
const LARGEST_MAX = 10;

/** By what clients can be ranked. */
export const CLIENT_MEASURES = ["messages", "bytes", "delivered", "drops", "reconnects"] as const;

/** The key by which sessions are paged. By bytes, the largest inbox comes first. */
export function sessionOrder(sort: "id" | "bytes"): (session: OfflineSession) => string {
  if (sort === "id") return ({ clientId }) => clientId;
  // Every such difference has 16 digits, so these texts sort as their numbers do.
  return ({ clientId, inbox }) => `${Number.MAX_SAFE_INTEGER - inbox.bytes} ${clientId}`;
}

/** The few largest, in that order, found without sorting them all. Those at 0 are left out. */
export function largestOf<Item>(
  items: Iterable<Item>,
  sizeOf: (item: Item) => number,
  countMax = LARGEST_MAX,
): Item[] {
  const largest: { item: Item; size: number }[] = [];
  const prune = (): number =>
    largest.sort((a, b) => b.size - a.size).splice(countMax)[0]?.size ?? 0;
  let sizeMin = 0;
  for (const item of items) {
    const size = sizeOf(item);
    if (size > sizeMin && largest.push({ item, size }) > 2 * countMax) sizeMin = prune();
  }
  prune();
  return largest.map(({ item }) => item);
}

// Orders on which the members that give a list and the one that merges it must agree.
import type { OfflineSession } from "./views/index.ts";

/** How many of those that hold the most room are named. */
const LARGEST_MAX = 10;

/** The key by which sessions are paged. By bytes, the largest inbox comes first. */
export function sessionOrder(sort: "id" | "bytes"): (session: OfflineSession) => string {
  if (sort === "id") return ({ clientId }) => clientId;
  // Every such difference has 16 digits, so these texts sort as their numbers do.
  return ({ clientId, inbox }) => `${Number.MAX_SAFE_INTEGER - inbox.bytes} ${clientId}`;
}

/** The few largest, in that order. Those that are empty are left out. */
export function largestOf<Item>(items: Iterable<Item>, bytesOf: (item: Item) => number): Item[] {
  const largest: Item[] = [];
  let bytesMin = 0;
  for (const item of items) {
    if (bytesOf(item) <= bytesMin) continue;
    largest.push(item);
    largest.sort((a, b) => bytesOf(b) - bytesOf(a));
    if (largest.length > LARGEST_MAX) bytesMin = bytesOf(largest.pop()!);
  }
  return largest;
}

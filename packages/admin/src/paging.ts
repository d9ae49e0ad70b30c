import type { Page } from "./views/index.ts";

/** A key may be 64 KiB long, so a count alone does not bound a page. */
const KEY_CHARACTERS_MAX = 256 * 1024;

export interface Paging {
  readonly after?: string | undefined;
  readonly limit: number;
}

/** The items whose keys come first after the cursor, found without sorting them all. */
export function takePage<Item>(
  items: Iterable<Item>,
  keyOf: (item: Item) => string,
  { after, limit }: Paging,
): Page<Item> {
  const best: Item[] = [];
  const byKey = (a: Item, b: Item): number => (keyOf(a) < keyOf(b) ? -1 : 1);
  let firstLeftOut: string | undefined;
  for (const item of items) {
    const key = keyOf(item);
    if (after !== undefined && key <= after) continue;
    if (firstLeftOut !== undefined && key >= firstLeftOut) continue;
    if (best.push(item) > 2 * limit) firstLeftOut = keyOf(best.sort(byKey).splice(limit)[0]!);
  }
  let characters = 0;
  const page = best
    .sort(byKey)
    .slice(0, limit)
    .filter((item) => (characters += keyOf(item).length) <= KEY_CHARACTERS_MAX);
  const isLast = firstLeftOut === undefined && page.length === best.length;
  return { items: page, next: isLast ? undefined : keyOf(page.at(-1)!) };
}

/** One page from those that several members gave for the same request. */
export function mergePages<Item>(
  pages: readonly Page<Item>[],
  keyOf: (item: Item) => string,
  paging: Paging,
): Page<Item> {
  // Past the end of a page that is not the last, that member's items are not known.
  const [knownUpTo] = pages.flatMap(({ next }) => next ?? []).sort();
  const known = pages
    .flatMap(({ items }) => items)
    .filter((item) => knownUpTo === undefined || keyOf(item) <= knownUpTo);
  const { items, next = knownUpTo } = takePage(known, keyOf, paging);
  return { items, next };
}

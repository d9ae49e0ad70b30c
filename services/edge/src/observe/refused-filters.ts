// The last few filters that a session has been refused. Each function returns the list that it
// was given if nothing has changed, and undefined for an empty one.
import type { RefusedFilter } from "@dunlin/wire";
import { clip } from "./clip.ts";

export const REFUSED_FILTERS_MAX = 8;

export type RefusedFilters = RefusedFilter[] | undefined;

export function withRefused(known: RefusedFilters, refused: RefusedFilter): RefusedFilters {
  const { filter, rule, atMs } = refused;
  const others = withGranted(known, filter) ?? [];
  return [...others, { filter: clip(filter), rule: clip(rule, 512), atMs }].slice(
    -REFUSED_FILTERS_MAX,
  );
}

export function withGranted(known: RefusedFilters, filter: string): RefusedFilters {
  const rest = known?.filter((each) => each.filter !== clip(filter));
  if (rest?.length === known?.length) return known;
  return rest!.length === 0 ? undefined : rest;
}

import type { Input, ListName, Output } from "@dunlin/admin";
import { useState } from "preact/hooks";
import type { CallName } from "./client.ts";
import { type Query, useQuery } from "./use-query.ts";

export const PAGE_ROWS = 50;

export interface Paging {
  readonly pageNumber: number;
  readonly toPrevious: (() => void) | undefined;
  readonly toNext: (() => void) | undefined;
}

/** One page of a list at a time, however long the list is. Another input starts from the top. */
export function usePages<Name extends ListName & CallName>(
  name: Name,
  input: Input<Name>,
  refreshMs?: number,
): Query<Output<Name>> & Paging {
  const list = JSON.stringify(input);
  const [trail, setTrail] = useState({ list, cursors: [] as string[] });
  if (trail.list !== list) setTrail({ list, cursors: [] });
  const cursors = trail.list === list ? trail.cursors : [];

  const query = useQuery(name, { ...input, after: cursors.at(-1), limit: PAGE_ROWS }, refreshMs);
  const next = query.isStale ? undefined : query.data?.next;
  const goTo = (cursors: string[]) => () => setTrail({ list, cursors });
  return {
    ...query,
    pageNumber: cursors.length + 1,
    toPrevious: cursors.length === 0 ? undefined : goTo(cursors.slice(0, -1)),
    toNext: next === undefined ? undefined : goTo([...cursors, next]),
  };
}

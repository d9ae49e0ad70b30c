import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import { useRef } from "preact/hooks";
import type { Paging } from "../api/use-pages.ts";
import type { Query } from "../api/use-query.ts";
import { Empty, Loaded } from "./states.tsx";

interface PagedProps<Item> {
  readonly pages: Query<views.Page<Item>> & Paging;
  /** Shown if the whole list is empty. */
  readonly empty: JSX.Element;
  readonly children: (items: Item[]) => JSX.Element;
}

/** One page of a list, with the way to the others. */
export function Paged<Item>({ pages, empty, children }: PagedProps<Item>): JSX.Element {
  return (
    <>
      <Loaded query={pages}>
        {({ items }) => {
          if (items.length > 0) return children(items);
          if (pages.toNext)
            return <Empty title="Nothing is on this page">The list goes on with the next.</Empty>;
          return pages.toPrevious ? <Empty title="Nothing is left on this page" /> : empty;
        }}
      </Loaded>
      <Pager {...pages} />
    </>
  );
}

/** Its buttons are never `disabled`, which would take the focus from them. */
function Pager({ pageNumber, toPrevious, toNext }: Paging): JSX.Element | null {
  const pager = useRef<HTMLDivElement>(null);
  if (!toPrevious && !toNext) return null;
  const turn = (toPage?: () => void) => (): void => {
    if (toPage === undefined) return;
    toPage();
    const list = pager.current!.parentElement!;
    if (list.getBoundingClientRect().top < 0) list.scrollIntoView();
  };
  return (
    <div class="pager" ref={pager}>
      <span class="muted">Page {pageNumber}</span>
      <button aria-disabled={!toPrevious} onClick={turn(toPrevious)}>
        Previous
      </button>
      <button aria-disabled={!toNext} onClick={turn(toNext)}>
        Next
      </button>
    </div>
  );
}

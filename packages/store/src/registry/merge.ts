import { isDamage } from "@dunlin/wire";
import { placeOf, rowsOf, type Index, type Row, type Run } from "./pages.ts";

export interface PageReader {
  index(revision: number): Promise<Index>;
  block(revision: number): Promise<Buffer>;
}

/** The keys that a lost page may have held. With no `before`, all from `from` on. */
export interface Gap {
  readonly from: string;
  readonly before: string | undefined;
  readonly cause: string;
}

interface MergeOptions {
  readonly after: string;
  /** With it, a lost page is passed over. So is what older runs have there, which it may have removed. */
  readonly onGap?: (gap: Gap) => void;
}

interface Cursor {
  readonly blocks: AsyncIterator<Row[], void>;
  readonly gaps: Gap[];
  /** Empty once the run has ended. */
  rows: Row[];
  at: number;
}

/** Each key's newest row, removals included, in order and a few at a time. It holds two blocks of each run. */
export async function* mergeRuns(
  pages: PageReader,
  runs: readonly Run[],
  { after, onGap }: MergeOptions,
): AsyncGenerator<Row[]> {
  const cursors = runs.map((run): Cursor => {
    const gaps: Gap[] = [];
    const note = onGap && ((gap: Gap): void => onGap(gaps[gaps.push(gap) - 1]!));
    return { blocks: blocksOf(pages, run, after, note), gaps, rows: [], at: 0 };
  });
  for (let spent = cursors; ;) {
    await Promise.all(spent.map(advance));
    const open = cursors.filter(({ rows }) => rows.length > 0);
    if (open.length === 0) return;
    const merged: Row[] = [];
    for (spent = []; spent.length === 0;) {
      let newest = open[0]!;
      for (const each of open)
        if (each.rows[each.at]![0] < newest.rows[newest.at]![0]) newest = each;
      const row = newest.rows[newest.at]!;
      if (!onGap || !isInNewerGap(cursors, newest, row[0])) merged.push(row);
      for (const each of open)
        if (each.rows[each.at]![0] === row[0] && ++each.at === each.rows.length) spent.push(each);
    }
    if (merged.length > 0) yield merged;
  }
}

async function advance(cursor: Cursor): Promise<void> {
  cursor.rows = (await cursor.blocks.next()).value ?? [];
  cursor.at = 0;
}

function isInNewerGap(cursors: readonly Cursor[], own: Cursor, key: string): boolean {
  const holdsKey = ({ from, before }: Gap): boolean =>
    key >= from && (before === undefined || key < before);
  return cursors.slice(0, cursors.indexOf(own)).some(({ gaps }) => gaps.some(holdsKey));
}

async function* blocksOf(
  pages: PageReader,
  { indexes }: Run,
  after: string,
  onGap: MergeOptions["onGap"],
): AsyncGenerator<Row[], void> {
  const unlessLost = <Page>(
    read: Promise<Page>,
    from: string,
    before?: string,
  ): Promise<Page | void> =>
    read.catch((error: unknown) => {
      if (!onGap || !isDamage(error)) throw error;
      onGap({ from, before, cause: error.message });
    });
  for (let place = Math.max(placeOf(indexes, after), 0); place < indexes.length; place++) {
    const [[from, revision], end] = [indexes[place]!, indexes[place + 1]?.[0]];
    const index = (await unlessLost(pages.index(revision), from, end)) ?? [];
    let ahead: Promise<Buffer> | undefined;
    for (let at = Math.max(placeOf(index, after), 0); at < index.length; at++) {
      const [[first, blockAt], next] = [index[at]!, index[at + 1]];
      const read = ahead ?? pages.block(blockAt);
      ahead = next && pages.block(next[1]);
      ahead?.catch(() => {}); // met again in the next round
      const block = await unlessLost(read, first, next?.[0] ?? end);
      const rows = block ? rowsOf(block).filter(([key]) => key > after) : [];
      if (rows.length > 0) yield rows;
    }
  }
}

import { filterOf } from "./key-filter.ts";
import { blockText, indexText, type Index, type Row, type Run } from "./pages.ts";

/** A connect may read a block, and an import syncs once for each. */
const BLOCK_CHARACTERS = 6 * 1024;
const INDEX_BLOCKS = 128;

/** Stores sorted rows as a run. `append` stores a page, and gives its revision. */
export async function writeRun(
  sorted: AsyncIterable<readonly Row[]> | Iterable<readonly Row[]>,
  append: (text: string) => Promise<number>,
): Promise<Run> {
  const run: Run = { from: 0, rows: 0, bytes: 0, indexes: [] };
  let [block, characters]: [Row[], number] = [[], 0];
  let index: Index[number][] = [];

  const store = async (text: string): Promise<number> => {
    const revision = await append(text);
    run.from ||= revision;
    run.bytes += Buffer.byteLength(text);
    return revision;
  };
  const endIndex = async (): Promise<void> => {
    if (index.length > 0) run.indexes.push([index[0]![0], await store(indexText(index))]);
    index = [];
  };
  const endBlock = async (): Promise<void> => {
    if (block.length === 0) return;
    // A copy: a key that was cut from its block's text would keep all of that in memory.
    const first = Buffer.from(block[0]![0]).toString();
    index.push([first, await store(blockText(block)), filterOf(block)]);
    run.rows += block.length;
    [block, characters] = [[], 0];
    if (index.length === INDEX_BLOCKS) await endIndex();
  };

  for await (const rows of sorted) {
    for (const row of rows) {
      block.push(row);
      if ((characters += row[0].length + row[1].length) >= BLOCK_CHARACTERS) await endBlock();
    }
  }
  await endBlock();
  await endIndex();
  return run;
}

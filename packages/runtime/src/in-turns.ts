import { nextTurn, type Clock } from "./clock.ts";

/** A few milliseconds of light work. */
const ITEMS_EACH_TURN = 10_000;

/** Gives a long collection in runs, and lets other work in between. It may change meanwhile. */
export async function* inTurns<Item>(clock: Clock, items: Iterable<Item>): AsyncGenerator<Item[]> {
  let run: Item[] = [];
  for (const item of items) {
    if (run.push(item) < ITEMS_EACH_TURN) continue;
    yield run;
    run = [];
    await nextTurn(clock);
  }
  yield run;
}

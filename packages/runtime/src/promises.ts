import { nextTurn, type Clock } from "./clock.ts";

export interface Deferred<T> {
  readonly promise: Promise<T>;
  readonly resolve: (value: T) => void;
  readonly reject: (error: unknown) => void;
}

/** `Promise.withResolvers`, which Node 20 lacks. */
export function deferred<T = void>(): Deferred<T> {
  let settle!: Omit<Deferred<T>, "promise">;
  const promise = new Promise<T>((resolve, reject) => (settle = { resolve, reject }));
  return { promise, ...settle };
}

/** One run at a time. Each caller gets a run that began after its call, and many share that run. */
export function coalesced<T>(run: () => Promise<T>): () => Promise<T> {
  let latest: Promise<unknown> = Promise.resolve();
  let next: Promise<T> | undefined;
  const start = (): Promise<T> => {
    next = undefined;
    return run();
  };
  return () => {
    if (next === undefined) latest = next = latest.then(start, start);
    return next;
  };
}

/**
 * Gathers the items of one turn of the event loop into one run. Runs may overlap. While one is under
 * way, the next gathers for `gatherMs`: a crowd then shares few runs, and a lone caller never waits.
 */
export function batched<Item, Result>(
  clock: Clock,
  run: (items: Item[]) => Promise<Result> | Result,
  gatherMs = 0,
): (item: Item) => Promise<Result> {
  let batch: { items: Item[]; done: Promise<Result> } | undefined;
  let runningCount = 0;
  const gatherAndRun = async (items: Item[]): Promise<Result> => {
    if (gatherMs === 0 || runningCount === 0) await nextTurn(clock);
    else await new Promise<void>((resolve) => clock.after(gatherMs, resolve));
    batch = undefined;
    runningCount++;
    try {
      return await run(items);
    } finally {
      runningCount--;
    }
  };
  return (item) => {
    if (batch === undefined) {
      const items: Item[] = [];
      batch = { items, done: gatherAndRun(items) };
    }
    batch.items.push(item);
    return batch.done;
  };
}

/**
 * Like `batched`, but it goes on gathering for as long as each turn brings another item, up to
 * `gatherMsMax`. A lone caller waits for one idle turn, and for no timer. `run` gives a result for each item.
 */
export function batchedWhileBusy<Item, Result>(
  clock: Clock,
  run: (items: Item[]) => Promise<Result>[],
  gatherMsMax: number,
): (item: Item) => Promise<Result> {
  let batch: { items: Item[]; done: Promise<Promise<Result>[]> } | undefined;
  const gatherAndRun = async (items: Item[]): Promise<Promise<Result>[]> => {
    const endMs = clock.monotonicMs() + gatherMsMax;
    // At least one turn, however late it is: the caller has yet to note this batch, and add its item.
    let count;
    do {
      count = items.length;
      await nextTurn(clock);
    } while (count < items.length && clock.monotonicMs() < endMs);
    batch = undefined;
    return run(items);
  };
  return async (item) => {
    if (batch === undefined) {
      const items: Item[] = [];
      batch = { items, done: gatherAndRun(items) };
    }
    const at = batch.items.push(item) - 1;
    return (await batch.done)[at]!;
  };
}

/** Like `Promise.all`, but nothing is still running when it rejects. */
export function allEnded<T>(works: Promise<T>[]): Promise<T[]> {
  if (works.length <= 1) return Promise.all(works);
  return Promise.allSettled(works).then(() => Promise.all(works));
}

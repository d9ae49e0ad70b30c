import { setImmediate as nextTurn } from "node:timers/promises";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { systemClock } from "./clock.ts";
import { batched, batchedWhileBusy, coalesced, deferred, type Deferred } from "./promises.ts";
import { VirtualClock } from "./virtual-clock.testing.ts";

test("coalesced: runs never overlap, and each caller gets the first that begins after its call", async () => {
  const step = fc.constantFrom("call", "call", "turn", "resolve", "reject");
  const run = fc.asyncProperty(fc.array(step, { maxLength: 40, size: "max" }), async (steps) => {
    let running: Deferred<number> | undefined;
    let [begun, overlaps] = [0, 0];
    const call = coalesced(() => {
      if (running) overlaps++;
      begun++;
      return (running = deferred<number>()).promise;
    });
    const end = (how: "resolve" | "reject") => {
      running?.[how](begun);
      running = undefined;
    };
    const [expected, served]: [number[], Promise<unknown>[]] = [[], []];

    for (const action of [...steps, "turn", "resolve", "turn", "resolve"] as const) {
      if (action === "turn") await nextTurn();
      else if (action !== "call") end(action);
      else {
        expected.push(begun + 1);
        served.push(call().catch((number) => number));
      }
    }

    expect(await Promise.all(served)).toEqual(expected);
    expect({ overlaps, begun }).toEqual({ overlaps: 0, begun: expected.at(-1) ?? 0 });
  });
  await fc.assert(run, { seed: 1883, numRuns: 100 });
});

test("batched: the items of one turn share a run, and its failure", async () => {
  const runs: number[][] = [];
  const add = batched(systemClock, async (items: number[]) => {
    if (runs.push(items) === 1) throw new Error("no");
  });

  const first = await Promise.allSettled([add(1), add(2)]);
  await add(3);

  expect(first.map(({ status }) => status)).toEqual(["rejected", "rejected"]);
  expect(runs).toEqual([[1, 2], [3]]);
});

test("batched: items that come during a run gather for longer, and others do not wait", async ({
  onTestFinished,
}) => {
  const runs: number[][] = [];
  const gate = deferred();
  vi.useFakeTimers({ toFake: ["setTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const add = batched(
    systemClock,
    async (items: number[]) => {
      if (runs.push(items) === 2) await gate.promise;
      return items.length;
    },
    10,
  );

  await add(1);
  const results = [add(2)];
  for (const item of [3, 4, 5]) {
    await nextTurn();
    results.push(add(item));
  }
  await nextTurn();
  expect(runs).toEqual([[1], [2]]);
  vi.advanceTimersByTime(10);
  gate.resolve();

  expect(await Promise.all(results)).toEqual([1, 3, 3, 3]);
  expect(runs).toEqual([[1], [2], [3, 4, 5]]);
});

test("batchedWhileBusy: gathers while each turn brings an item, and gives each its own result", async () => {
  const [clock, batches] = [new VirtualClock(), [] as number[][]];
  const run = (items: number[]) => (batches.push(items), items.map(async (item) => -item));
  const call = batchedWhileBusy(clock, run, 4);
  const results: Promise<number>[] = [];
  function callEachTurn(item: number) {
    if (item < 3) clock.nextTurn(() => callEachTurn(item + 1));
    results.push(call(item));
  }

  callEachTurn(1);
  await clock.advance(0);
  callEachTurn(4);
  await clock.advance(0);

  expect([batches, await Promise.all(results)]).toEqual([
    [[1, 2, 3], [4]],
    [-1, -2, -3, -4],
  ]);
});

test("batchedWhileBusy: a pause of the process as a batch begins costs nobody a result", async () => {
  let nowMs = 0;
  const clock = Object.assign(new VirtualClock(), { monotonicMs: () => (nowMs += 10) });
  const call = batchedWhileBusy(clock, (items: number[]) => items.map(async (item) => -item), 4);
  clock.nextTurn = (callback) => void setImmediate(callback);

  expect([await call(1), await call(2)]).toEqual([-1, -2]);
});

import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Limiter, systemClock } from "@dunlin/runtime";
import { ConnectSlot } from "./connect-slot.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** Five connects that ask for two places. */
function queueUp() {
  const places = new Limiter(2);
  const turns = Array.from({ length: 5 }, () => new ConnectSlot(places, systemClock));
  const begun: number[] = [];
  const begin = (index: number) => void turns[index]!.begin().then(() => begun.push(index));
  turns.forEach((_, index) => begin(index));
  const begunAfter = (ms: number) => vi.advanceTimersByTimeAsync(ms).then(() => begun.splice(0));
  return { turns, begin, begunAfter };
}

test("turns come in order of arrival, and one that is given up is queued for again", async () => {
  const { turns, begin, begunAfter } = queueUp();
  expect(await begunAfter(0)).toEqual([0, 1]);

  begin(0);
  expect(await begunAfter(0)).toEqual([0]);
  turns[1]!.end();
  turns[1]!.end();
  begin(1);
  expect(await begunAfter(0)).toEqual([2]);
  for (const index of [0, 2]) turns[index]!.end();
  expect(await begunAfter(0)).toEqual([3, 4]);
  turns[3]!.end();
  expect(await begunAfter(0)).toEqual([1]);
});

test("a slow connect holds up the others for a second at most", async () => {
  const { turns, begunAfter } = queueUp();
  expect(await begunAfter(999)).toEqual([0, 1]);
  expect(await begunAfter(1)).toEqual([2, 3]);

  turns[0]!.end();

  expect(await begunAfter(0)).toEqual([]);
});

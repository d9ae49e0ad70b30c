import type { views } from "@dunlin/admin";
import { expect, test } from "vitest";
import { type History, withAnswer } from "./history.ts";

type Counts = Record<string, number>;

/** The samples from answers whose edges have each received, and dropped, this many messages. */
function samplesOf(...answers: [atMs: number, counts?: Counts][]): History["samples"] {
  let history: History = { samples: [] };
  for (const [atMs, counts] of answers) {
    const edges = Object.entries(counts ?? {}).map(([id, count]) => ({
      id,
      figures: { connections: 1, messagesReceived: count },
      drops: count > 0 ? [{ reason: "expired", count }] : [],
    }));
    // The clock of the edge that answers plays no part.
    history = withAnswer(history, atMs, counts && ({ atMs: -atMs, edges } as views.Status));
  }
  return history.samples;
}

test.for([
  ["edges add up", { a: 10, b: 0 }, { a: 30, b: 4 }, 12],
  ["an edge that leaves takes nothing away", { a: 10, b: 9000 }, { a: 30 }, 10],
  ["an edge that answers again brings no spike", { a: 10 }, { a: 30, b: 9000 }, 10],
  ["with every edge replaced, the rate is unknown", { a: 10 }, { b: 30 }, undefined],
] as const)("%s", ([, before, after, perSecond]) => {
  const { rates, dropRates } = samplesOf([1000, before], [3000, after]).at(-1)!;
  expect(rates?.messagesReceived).toBe(perSecond);
  expect(dropRates?.get("expired")).toBe(perSecond);
});

test("a failed request is a gap, and no rate is worked out across it", () => {
  const samples = samplesOf([0, { a: 0 }], [1000], [2000, { a: 50 }], [3000, { a: 57 }]);
  expect(samples.map(({ connections }) => connections)).toEqual([1, undefined, 1, 1]);
  expect(samples.flatMap(({ rates }) => rates?.messagesReceived ?? [])).toEqual([7]);
});

test("a tab that has slept has a gap, but one that is only hidden has none", () => {
  const samples = samplesOf([0, { a: 0 }], [60_000, { a: 60 }], [200_000, { a: 90 }]);
  expect(samples.map(({ connections }) => connections)).toEqual([1, 1, undefined, 1]);
  expect(samples.flatMap(({ rates }) => rates?.messagesReceived ?? [])).toEqual([1]);
});

test("samples stay in order, and within five minutes, whatever the browser's clock does", () => {
  const times = (...all: number[]) =>
    samplesOf(...all.map((atMs): [number] => [atMs])).map(({ atMs }) => atMs);
  expect(times(1000, 5000, 3000)).toEqual([1000, 3000]);
  expect(times(1000, 5000, 303_000)).toEqual([5000, 303_000]);
});

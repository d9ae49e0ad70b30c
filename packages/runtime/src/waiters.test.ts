import { expect, test } from "vitest";
import { Waiters } from "./waiters.ts";

function greedy(names) {
  const waiters = new Waiters();
  const resumed = [];
  for (const name of names) {
    const waiter = {
      resume() {
        resumed.push(name);
        waiters.add(waiter);
      },
    };
    waiters.add(waiter);
  }
  return { waiters, resumed };
}

test("waiters take turns when there is room for only some", () => {
  const { waiters, resumed } = greedy(["a", "b", "c"]);
  for (const total of [2, 4]) waiters.resumeWhile(() => resumed.length < total);
  expect(resumed).toEqual(["a", "b", "c", "a"]);
});

test("one that waits again is not resumed twice in a round, however much room there is", () => {
  const { waiters, resumed } = greedy(["a", "b"]);
  waiters.resumeWhile(() => true);
  expect(resumed).toEqual(["a", "b"]);
});

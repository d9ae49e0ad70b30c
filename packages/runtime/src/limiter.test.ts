import { setImmediate as nextTurn } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Limiter } from "./limiter.ts";
import { deferred, type Deferred } from "./promises.ts";

const CAPACITY = 6;

test("tasks start in order, as soon as they fit; one that could never fit runs alone", async () => {
  const step = fc.record({
    action: fc.constantFrom("run", "run", "resolve", "reject"),
    weight: fc.integer({ min: 1, max: CAPACITY + 2 }),
    pick: fc.nat(5),
  });
  const run = fc.asyncProperty(fc.array(step, { maxLength: 40, size: "max" }), async (steps) => {
    const limiter = new Limiter(CAPACITY);
    type Task = { id: number; weight: number; end: Deferred<void> };
    const [waiting, running]: [Task[], Task[]] = [[], []];
    const [started, expected]: [number[], number[]] = [[], []];

    for (const [id, { action, weight, pick }] of steps.entries()) {
      if (action === "run") {
        const end = deferred();
        waiting.push({ id, weight, end });
        limiter.run(() => (started.push(id), end.promise), weight).catch(() => {});
      } else {
        running.splice(pick % running.length, 1)[0]?.end[action](undefined);
      }
      const fits = (task: Task) =>
        running.length === 0 ||
        running.reduce((sum, each) => sum + each.weight, task.weight) <= CAPACITY;
      while (waiting[0] && fits(waiting[0])) {
        expected.push(waiting[0].id);
        running.push(waiting.shift()!);
      }
      await nextTurn();
      expect(started).toEqual(expected);
    }
  });
  await fc.assert(run, { seed: 1883, numRuns: 100 });
});

test("a task's result or failure is its caller's", async () => {
  const limiter = new Limiter(1);
  const failed = limiter.run(() => Promise.reject(new Error("no")));
  const next = limiter.run(async () => "yes");

  await expect(failed).rejects.toThrow("no");
  expect(await next).toBe("yes");
});

test("past its bound it refuses, and takes work again once it has drained", async () => {
  const limiter = new Limiter(1, { costMax: 20, refusal: () => new Error("busy") });
  const done: number[] = [];
  const run = (id: number) => limiter.run(async () => void done.push(id), 1, 10);

  const results = await Promise.allSettled([1, 2, 3, 4].map(run));
  await Promise.all([5, 6, 7].map(run));

  expect(results[3]).toMatchObject({ reason: { message: "busy" } });
  expect(done).toEqual([1, 2, 3, 5, 6, 7]);
});

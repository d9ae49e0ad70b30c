import fc from "fast-check";
import { expect, test } from "vitest";
import { Queue } from "./queue.ts";

test("a queue agrees with an array, through runs long enough to compact it", () => {
  const step = fc.tuple(fc.constantFrom("push", "push", "shift", "shift", "takeAll"), fc.nat(3000));
  const run = fc.property(fc.array(step, { maxLength: 20, size: "max" }), (steps) => {
    const queue = new Queue<number>();
    const model: number[] = [];
    let next = 0;
    for (const [action, count] of steps) {
      if (action === "takeAll") expect(queue.takeAll().join()).toBe(model.splice(0).join());
      for (let left = count; left > 0; left--) {
        if (action === "push") queue.push((model[model.length] = next++));
        if (action === "shift" && queue.shift() !== model.shift()) return false;
      }
      expect([queue.length, queue.peek(), queue.at(count)]).toEqual([
        model.length,
        model[0],
        model[count],
      ]);
    }
    return true;
  });
  fc.assert(run, { seed: 1883, numRuns: 50 });
});

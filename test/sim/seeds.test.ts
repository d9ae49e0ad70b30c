import { transform } from "esbuild";
import { expect, test } from "vitest";
import { BREAKAGES } from "./breakages.ts";
import { applied } from "./build.ts";
import { describeFailure } from "./report.ts";
import { Simulation } from "./simulation.ts";

test.for([
  ["8", "a will with no delay was withdrawn by an edge whose clock was behind"],
  ["32", "a crash left a lease with no member"],
  ["36", "a matcher that had missed the store's last write never became ready"],
  ["22", "forgotten sessions took all the room while matchers could not hear each other"],
  ["104", "a group's stored QoS 2 message was lost with a clean member's edge"],
] as const)("seed %s passes, which found that %s", async ([seed]) => {
  const outcome = await new Simulation(seed).play();
  expect(outcome.violations.length > 0 ? describeFailure(seed, outcome) : "passed").toBe("passed");
});

test.for([
  ["1", "forgotten sessions", /messages dropped.*hoarder.*inbox_full/],
  ["6", "retained values", /the store is full/],
] as const)(
  "seed %s passes, in which %s take all the room that they can",
  async ([seed, , sign]) => {
    const outcome = await new Simulation(seed).play();
    expect(outcome.violations.length > 0 ? describeFailure(seed, outcome) : "passed").toBe(
      "passed",
    );
    expect(outcome.events.some(({ what }) => sign.test(what))).toBe(true);
  },
);

test("a seed fixes the whole history, whatever ran before it", async () => {
  const digests = [];
  for (const seed of ["2", "10", "2"]) digests.push((await new Simulation(seed).play()).digest);
  expect(digests[2]).toBe(digests[0]);
  expect(digests[1]).not.toBe(digests[0]);
});

test.for(BREAKAGES)("the breakage $name still fits the source", async (breakage) => {
  await expect(transform(await applied(breakage), { loader: "ts" })).resolves.toBeDefined();
});

import { expect, test } from "vitest";
import { describePartitions } from "./partitions.ts";

const serving = [{ number: 0, state: "serving" }];
const damaged = [{ number: 0, state: "damaged", cause: "a gap" }];

const cases = [
  ["one that stays has no heir", ["a", "a"], { a: serving }, { state: "serving", heir: undefined }],
  [
    "one that moves names both",
    ["a", "b"],
    { a: serving, b: [] },
    { ownerName: "A", heirName: "B" },
  ],
  ["an heir does not own it yet", [undefined, "a"], { a: [] }, { state: "ownerless", heir: "a" }],
  ["its owner does not serve it yet", ["a", "a"], { a: [] }, { state: "loading" }],
  ["a former owner does not speak for it", ["b", "b"], { a: serving, b: [] }, { state: "loading" }],
  ["its owner has left meanwhile", ["a", "a"], { a: undefined }, { state: "silent" }],
  ["only its heir has met damage", ["a", "b"], { a: serving, b: damaged }, damaged[0]],
] as const;

test.each(cases)("a partition: %s", async (_, [owner, heir], reports, expected) => {
  const roster = { matchers: Object.keys(reports), partitions: [{ owner, heir }] };
  const membership = { roster, nameOf: (id: string) => id.toUpperCase() };
  const mesh = { call: async (id: string) => reports[id] };
  const partitions = await describePartitions({ membership, mesh }, new Promise(() => {}));
  expect(partitions).toMatchObject([expected]);
});

import { expect, test } from "vitest";
import { shareOut } from "./share-out.ts";

test.each([
  ["evenly", { p: "abc", q: "abc" }, { a: "p", b: "q", c: "p" }],
  ["only to a process whose file lists it", { p: "b", q: "ab" }, { a: "q", b: "p" }],
  ["to none that is stopping", { p: "", q: "ab" }, { a: "q", b: "q" }],
])("connectors are shared out %s", (_, files, expected) => {
  const declared = new Map(Object.entries(files).map(([id, names]) => [id, [...names]]));
  expect(Object.fromEntries(shareOut(["a", "b", "c"], declared))).toEqual(expected);
});

import { expect, test } from "vitest";
import { Scope } from "@dunlin/runtime";
import {
  SeededRandom,
  VirtualClock,
} from "../../../../packages/runtime/src/virtual-clock.testing.ts";
import { StoreWatch } from "./store-watch.ts";

const ROSTER = { edges: ["us", "old"], matchers: ["m1", "m2"] };

/** No matcher ever answers. */
function start() {
  const clock = new VirtualClock();
  const scope = new Scope({ clock, random: new SeededRandom(1), log: {} as never });
  const calls: string[] = [];
  let listener;
  const membership = { roster: ROSTER, onChange: (given) => (listener = given) };
  const mesh = { call: (id, name) => new Promise(() => calls.push(`${name} ${id}`)) };
  const access = { tenants: () => ({ listed: [], others: { hashMatchesParent: true } }) };
  new StoreWatch({ scope, membership, mesh } as never, access, 1000);
  expect(calls.splice(0)).toEqual(["limitStore m1", "limitStore m2"]);
  const change = (changes) => listener((membership.roster = { ...ROSTER, ...changes }), ROSTER);
  return { clock, calls, change };
}

test.for([
  ["a partition moves", {}, []],
  ["an edge joins", { edges: ["us", "old", "new"] }, []],
  ["a matcher joins", { matchers: ["m1", "m2", "m3"] }, ["m3"]],
  ["an edge is replaced", { edges: ["us", "new"] }, ["m1", "m2"]],
] as const)("when %s, only matchers that may lack our limits are told", ([, changes, told]) => {
  const { calls, change } = start();
  change(changes);
  expect(calls).toEqual(told.map((id) => `limitStore ${id}`));
});

test("a silent matcher is asked once whether the store is full", async () => {
  const { clock, calls } = start();
  await clock.advance(5000);
  expect(calls).toEqual(["isStoreFull m1", "isStoreFull m2"]);
});

import { expect, test } from "vitest";
import { Scope } from "@dunlin/runtime";
import { SeededRandom, VirtualClock } from "../../../runtime/src/virtual-clock.testing.ts";
import { Others } from "./others.ts";

const BYTES = { inboxBytes: 5, retainedBytes: 7 };

/** We own partition 0 of two. */
function start() {
  const clock = new VirtualClock();
  const scope = new Scope({ clock, random: new SeededRandom(1), log: {} as never });
  const asked: string[][] = [];
  const ask = async (_: number, tenants: string[]) => {
    asked.push(tenants);
    return { tenants: tenants.map(() => BYTES) } as never;
  };
  const peers = { partitionCount: 2, matcherCount: () => 2, ask };
  const others = new Others(scope, peers, new Map([[0, {}]]));
  const refresh = () => Promise.all([others.refresh(), clock.advance(10)]);
  return { others, asked, refresh };
}

test("a tenant that stores nothing here is remembered for as long as it keeps trying to", async () => {
  const { others, refresh } = start();
  expect([...others.bytesOf("acme")]).toEqual([]);
  for (let round = 0; round < 3; round++) {
    await refresh();
    others.forgetIdleTenants(() => false);
    expect([...others.bytesOf("acme")]).toEqual([BYTES]);
  }
});

test("an idle tenant is asked about only while it stores something here", async () => {
  const { others, asked, refresh } = start();
  for (const tenant of ["stays", "goes"]) Array.from(others.bytesOf(tenant));
  for (let round = 0; round < 2; round++) {
    others.forgetIdleTenants((tenant) => tenant === "stays");
    await refresh();
  }
  expect(asked).toEqual([["stays", "goes"], ["stays"]]);
});

import { expect, test } from "vitest";
import { partial } from "../fakes.testing.ts";
import { PatternRoutes } from "./pattern-routes.ts";
import type { Route } from "./route.ts";

const route = partial<Route>({ inboxes: [], groups: [] });

test("the newest of the tenant's patterns that match is found", () => {
  const routes = new PatternRoutes();
  routes.add("north", "a/+", { route, version: 2 });
  routes.add("north", "+/#", { route, version: 1 });
  routes.add("south", "a/+", { route, version: 3 });
  expect(["a/b", "b/b"].map((topic) => routes.find("north", topic)?.version)).toEqual([2, 1]);
  expect(routes.find("east", "a/b")).toBeUndefined();
});

test("only as many are kept as fit", () => {
  const routes = new PatternRoutes(10_000);
  const names = Array.from({ length: 1000 }, (_, at) => `device${at}`);
  for (const name of names) routes.add("north", `${name}/+`, { route, version: 0 });
  const kept = names.filter((name) => routes.find("north", `${name}/x`));
  expect(kept).toContain("device999");
  expect(kept.length).toBeLessThan(30);
});

import { expect, test } from "vitest";
import { readSettings } from "../settings/load.ts";
import { stopMsMaxOf } from "./role-process.ts";

test.for([
  ["edge", { DUNLIN_DRAIN_DELAY: "60", DUNLIN_MAX_CONNECTIONS: "5000" }, 95_000],
  ["matcher", { DUNLIN_DRAIN_DELAY: "60" }, 30_000],
  // A longer timer would fire at once.
  ["edge", { DUNLIN_DRAIN_RATE: "1", DUNLIN_MAX_CONNECTIONS: "9000000" }, 2 ** 31 - 1],
] as const)("a stopping %s with %j is killed after %d ms", ([role, env, expectedMs]) => {
  expect(stopMsMaxOf(role, readSettings({}, env))).toBe(expectedMs);
});

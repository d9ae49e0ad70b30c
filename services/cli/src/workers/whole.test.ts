import { expect, test } from "vitest";
import { healthOf } from "./whole.ts";

const probed = (name: string, ...problems: string[]) =>
  ({
    role: name === "matcher" ? name : "edge",
    name,
    isReady: problems.length === 0,
    problems,
  }) as const;

test.for([
  ["one ready edge is enough", [probed("a"), probed("b", "starting")], true, ["b: starting"]],
  [
    "a problem of every edge is said once",
    [probed("a", "no NATS"), probed("b", "no NATS")],
    false,
    ["no NATS"],
  ],
  [
    "the matcher is needed",
    [probed("a"), probed("matcher", "starting")],
    false,
    ["matcher: starting"],
  ],
] as const)("%s", ([, workers, isReady, problems]) => {
  expect(healthOf(workers)).toEqual({ isReady, problems });
});

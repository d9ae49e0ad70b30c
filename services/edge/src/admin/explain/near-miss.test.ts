import { expect, test } from "vitest";
import { nearestOf } from "./near-miss.ts";

test.for([
  ["a level differs", ["a/B/c"], "a/b/c", ["a/B/c", 2, "B", "b"]],
  ["the filter is too short", ["a/+"], "a/b/c", ["a/+", 3, undefined, "c"]],
  ["the topic is too short", ["a/b/+"], "a/b", ["a/b/+", 3, "+", undefined]],
  ["a leading slash", ["/a/#"], "a/b", ["/a/#", 1, "", "a"]],
  ["[MQTT5-4.7.2-1] a wildcard hides $ topics", ["#"], "$SYS/x", ["#", 1, "#", "$SYS"]],
  ["fewer differences win", ["a/x/y", "A/b/c"], "a/b/c", ["A/b/c", 1, "A", "a"]],
  ["and then the later one", ["A/b/c", "a/b/C"], "a/b/c", ["a/b/C", 3, "C", "c"]],
  [
    "a letter beats a word",
    ["a/b/speed", "a/c/tmp", "a/b/tmp", "a/b/level"],
    "a/b/temp",
    ["a/b/tmp", 3, "tmp", "temp"],
  ],
  [
    "an early letter beats a late word",
    ["plant/7/rpm", "plnt/+/temp"],
    "plant/7/temp",
    ["plnt/+/temp", 1, "plnt", "plant"],
  ],
  [
    "a slash is missing",
    ["plant/8/flow", "plant7/temp"],
    "plant/7/temp",
    ["plant7/temp", 1, "plant7", "plant"],
  ],
  ["two letters are swapped", ["a/xyz", "a/rxx", "a/rmp"], "a/rpm", ["a/rmp", 2, "rmp", "rpm"]],
  ["capitals", ["a/rxx", "a/RPM"], "a/rpm", ["a/RPM", 2, "RPM", "rpm"]],
  [
    "# covers the rest",
    ["cmd/x/long/nose", "cmds/#"],
    "cmd/7/long/name",
    ["cmds/#", 1, "cmds", "cmd"],
  ],
] as const)("%s", ([, filters, topic, [filter, level, filterLevel, topicLevel]]) => {
  const subscriptions = filters.map((text) => ({ text, filter: text }));
  expect(nearestOf(subscriptions, topic)).toEqual({ filter, level, filterLevel, topicLevel });
});

test("the one that is a letter off is found last among as many filters as a client may have", () => {
  const filters = Array.from({ length: 100_000 }, (_, at) => `fleet/device-${at}/commands`);
  const subscriptions = [...filters, "fleet/gateway/comands"].map((text) => ({
    text,
    filter: text,
  }));
  expect(nearestOf(subscriptions, "fleet/gateway/commands")?.filter).toBe("fleet/gateway/comands");
});

import { expect, test } from "vitest";
import { nearestOf } from "./verdict.ts";

test.for([
  ["a level differs", ["a/B/c"], "a/b/c", ["a/B/c", 2, "B", "b"]],
  ["the filter is too short", ["a/+"], "a/b/c", ["a/+", 3, undefined, "c"]],
  ["the topic is too short", ["a/b/+"], "a/b", ["a/b/+", 3, "+", undefined]],
  ["a leading slash", ["/a/#"], "a/b", ["/a/#", 1, "", "a"]],
  ["[MQTT5-4.7.2-1] a wildcard hides $ topics", ["#"], "$SYS/x", ["#", 1, "#", "$SYS"]],
  ["fewer differences win", ["a/x/y", "A/b/c"], "a/b/c", ["A/b/c", 1, "A", "a"]],
  ["and then the later one", ["A/b/c", "a/b/C"], "a/b/c", ["a/b/C", 3, "C", "c"]],
] as const)("%s", ([, filters, topic, [filter, level, filterLevel, topicLevel]]) => {
  const subscriptions = filters.map((text) => ({ text, filter: text }));
  expect(nearestOf(subscriptions, topic)).toEqual({ filter, level, filterLevel, topicLevel });
});

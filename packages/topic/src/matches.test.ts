import fc from "fast-check";
import { expect, test } from "vitest";
import { FilterTrie } from "./filter-trie.ts";
import { matches } from "./matches.ts";
import { TopicIndex } from "./topic-index.ts";
import { anyFilter, anyTopic, modelMatches, SEEDED } from "./topics.testing.ts";

const cases = [
  ["a topic matches itself", "devices/dev42/telemetry", "devices/dev42/telemetry", true],
  ["+ stands for a device", "devices/+/telemetry", "devices/dev42/telemetry", true],
  ["# stands for all that follows", "devices/#", "devices/dev42/telemetry", true],
  ["what follows + must match", "devices/+/state", "devices/dev42/telemetry", false],
  ["+ stands for a quantity", "sensor/+/room1", "sensor/humidity/room1", true],
  ["another room is another topic", "sensor/+/room1", "sensor/temperature/room2", false],
  ["# includes its parent level", "sensor/#", "sensor", true],
  ["# includes a parent that is +", "sensor/+/#", "sensor/a", true],
  ["# does not extend a level", "sensor/#", "sensors", false],
  ["+ accepts an empty level", "a/+/c", "a//c", true],
  ["+ accepts an empty last level", "b/+", "b/", true],
  ["+ accepts an empty first level", "+/d", "/d", true],
  ["+ needs its level", "b/+", "b", false],
  ["+ spans one level only", "plant/+", "plant/7/rpm", false],
  ["case matters", "Plant", "plant", false],
  ["a trailing slash matters", "plant", "plant/", false],
  ["[MQTT5-4.7.2-1] # skips $ topics", "#", "$SYS/broker/uptime", false],
  ["[MQTT5-4.7.2-1] a leading + skips $ topics", "+/broker/uptime", "$SYS/broker/uptime", false],
  ["a $ topic can be asked for by name", "$SYS/#", "$SYS/broker/uptime", true],
  ["$ is ordinary after the first level", "+/+", "a/$b", true],
] as const;

for (const [rule, filter, topic, expected] of cases) {
  test(rule, () => {
    const trie = new FilterTrie<string>();
    trie.set("", filter, filter);
    const index = new TopicIndex();
    index.add("", topic);

    expect(matches(filter, topic)).toBe(expected);
    expect(trie.match("", topic)).toEqual(expected ? [filter] : []);
    expect(index.page("", filter, undefined, 1, 1).topics).toEqual(expected ? [topic] : []);
  });
}

test("matching agrees with the plain model", () => {
  fc.assert(
    fc.property(anyFilter, anyTopic, (filter, topic) => {
      expect(matches(filter, topic)).toBe(modelMatches(filter, topic));
    }),
    { ...SEEDED, numRuns: 5000 },
  );
});

import { expect, test } from "vitest";
import { BLOOM_NAMES_MAX } from "./bloom-filter.ts";
import { TopicCache, type CachedTopic } from "./topic-cache.ts";

const BYTES_MAX = 100_000;

/** The topics that a cache still holds after being given each of these names twice. */
function survivors(names: string[], subscriberCount: number): CachedTopic[] {
  return names.flatMap((name) => {
    // Asking admits the topic, so each question needs a cache of its own.
    const cache = new TopicCache(BYTES_MAX);
    const topics = names.map((each) => {
      cache.get("t", each);
      cache.get("t", "between");
      const topic = cache.get("t", each);
      topic.subscribers = new Array(subscriberCount);
      cache.reweigh(topic);
      return topic;
    });
    return topics.filter((topic) => topic.name === name && cache.get("t", name) === topic);
  });
}

const WEIGHTS = [
  ["short names", 10, 0, 200],
  ["long names", 5000, 0, 10],
  ["many subscribers", 10, 50, 10],
] as const;

test.for(WEIGHTS)("only the latest topics are kept: %s", ([, length, subscribers, countMax]) => {
  const names = Array.from({ length: 2 * countMax + 7 }, (_, at) => String(at).padEnd(length, "x"));

  const kept = survivors(names, subscribers).map(({ name }) => name);

  expect(kept.length).toBeLessThanOrEqual(countMax);
  expect(kept.length).toBeGreaterThan(countMax / 3);
  expect(kept).toEqual(names.slice(-kept.length));
});

test("a topic in use outlasts endless unique ones", () => {
  const cache = new TopicCache(BYTES_MAX);
  const busy = cache.get("t", "busy");

  for (let count = 0; count < 2000; count++) {
    cache.get("t", `unique/${count}`);
    if (count % 50 === 0) expect(cache.get("t", "busy")).toBe(busy);
  }
});

test("a full cache takes a topic at its second use", () => {
  const cache = new TopicCache(BYTES_MAX);
  for (let count = 0; count < 2000; count++) cache.get("t", `unique/${count}`);
  const use = () => (cache.get("t", "between"), cache.get("t", "new"));

  const [first, second, third] = [use(), use(), use()];

  expect(second).not.toBe(first);
  expect(third).toBe(second);
});

test("tenants do not share a topic", () => {
  const cache = new TopicCache(BYTES_MAX);

  expect(["north", "south"].map((tenant) => cache.get(tenant, "a").tenant)).toEqual([
    "north",
    "south",
  ]);
});

test("a cached topic stays known when the memory of seen is renewed", () => {
  const cache = new TopicCache(10_000_000);
  const busy = cache.get("t", "busy");
  let admitted = 0;

  const total = 2.2 * BLOOM_NAMES_MAX;
  for (let count = 0; count < total; count++) {
    if (cache.get("t", `unique/${count}`).generation > 0) admitted++;
    if (count % 5000 === 0) expect(cache.get("t", "busy")).toBe(busy);
  }

  expect(admitted / total).toBeLessThan(0.01);
});

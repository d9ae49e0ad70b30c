import fc from "fast-check";
import { expect, test } from "vitest";
import { FilterTrie } from "./filter-trie.ts";
import { intersection, matchesUnder } from "./matches.ts";
import { anyFilter, anyTenant, anyTopic, modelMatches, SEEDED } from "./topics.testing.ts";

type Entry = [tenant: string, filter: string, value: number];

function prefixCount(entries: Entry[]): number {
  const prefixes = entries.flatMap(([tenant, filter]) =>
    [tenant, ...filter.split("/")].map((_, depth, path) => path.slice(0, depth + 1).join("\n")),
  );
  return new Set(prefixes).size;
}

test("the trie agrees with a linear scan after every change", () => {
  const step = fc.tuple(fc.boolean(), anyTenant, anyFilter, anyTopic);
  fc.assert(
    fc.property(fc.array(step, { size: "medium" }), (steps) => {
      const trie = new FilterTrie<number>();
      const model = new Map<string, Entry>();
      for (const [value, [isSet, tenant, filter, topic]] of steps.entries()) {
        const key = `${tenant}\n${filter}`;
        if (isSet) {
          trie.set(tenant, filter, value);
          model.set(key, [tenant, filter, value]);
        } else {
          expect(trie.delete(tenant, filter)).toBe(model.delete(key));
        }
        const entries = [...model.values()];
        const matching = entries.filter(
          (each) => each[0] === tenant && modelMatches(each[1], topic),
        );
        expect(trie.match(tenant, topic).sort()).toEqual(matching.map((each) => each[2]).sort());
        expect(trie.get(tenant, filter)).toBe(model.get(key)?.[2]);
        expect([trie.size, trie.nodeCount]).toEqual([model.size, prefixCount(entries)]);
      }
      expect([...trie.entries()].sort()).toEqual([...model.values()].sort());

      for (const [tenant, filter] of model.values()) trie.delete(tenant, filter);
      expect([trie.size, trie.nodeCount]).toEqual([0, 0]);
    }),
    { ...SEEDED, numRuns: 100 },
  );
});

test("a walk sees every lasting filter once, and no deleted one, while the trie changes", () => {
  const changes = fc.array(fc.tuple(fc.boolean(), anyFilter), { size: "medium" });
  fc.assert(
    fc.property(fc.uniqueArray(anyFilter, { size: "medium" }), changes, (filters, changes) => {
      const trie = new FilterTrie<string>();
      for (const filter of filters) trie.set("", filter, filter);
      const lasting = new Set(filters);
      const seen: string[] = [];
      for (const [, filter, value] of trie.entries()) {
        expect([value, trie.get("", filter)]).toEqual([filter, filter]);
        seen.push(filter);
        for (const [isSet, changed] of changes.splice(0, 5)) {
          if (isSet) trie.set("", changed, changed);
          else if (trie.delete("", changed)) lasting.delete(changed);
        }
      }
      expect(seen.filter((filter) => lasting.has(filter)).sort()).toEqual([...lasting].sort());
    }),
    { ...SEEDED, numRuns: 100 },
  );
});

test("a filter as deep as a packet allows does not overflow the stack", () => {
  const trie = new FilterTrie<boolean>();
  const deepest = "/".repeat(65_535);
  trie.set("", deepest, true);
  expect(trie.match("", deepest)).toEqual([true]);
  expect([...trie.entries()]).toHaveLength(1);
  expect(trie.delete("", deepest)).toBe(true);
});

test("a filter is under a prefix if it matches that topic, or a longer one", () => {
  fc.assert(
    fc.property(fc.array(anyFilter, { maxLength: 3 }), anyTopic, (filters, prefix) => {
      const trie = new FilterTrie<number>();
      for (const filter of filters) trie.set("t", filter, 0);
      const isUnder = (filter: string) => {
        const rest = filter.split("/").slice(prefix.split("/").length);
        return modelMatches(filter, [prefix, ...rest].join("/").replace(/[+#]/g, "x"));
      };
      expect(filters.map((filter) => matchesUnder(filter, prefix))).toEqual(filters.map(isUnder));
      expect(trie.hasFilterUnder("t", prefix)).toBe(filters.some(isUnder));
      expect(trie.hasFilterUnder("other", prefix)).toBe(false);
    }),
    SEEDED,
  );
});

test("every topic of a pattern matches the same filters, however those are divided among tries", () => {
  const filters = fc.uniqueArray(anyFilter, { maxLength: 5 });
  const topics = fc.array(anyTopic, { minLength: 40, maxLength: 40 });
  let sharedCount = 0;
  fc.assert(
    fc.property(filters, filters, topics, (some, others, topics) => {
      const matching = (topic: string) =>
        [...some, ...others].filter((filter) => modelMatches(filter, topic));
      const tries = [some, others].map(trieOf);
      for (const topic of topics.slice(0, 5)) {
        const pattern = tries.map((trie) => trie.patternOf("north", topic)).reduce(intersection);
        expect(modelMatches(pattern, topic)).toBe(true);
        for (const other of topics.filter(
          (each) => each !== topic && modelMatches(pattern, each),
        )) {
          expect(matching(other)).toEqual(matching(topic));
          sharedCount++;
        }
      }
    }),
    SEEDED,
  );
  expect(sharedCount).toBeGreaterThan(1000);
});

test.each([
  [[], "a/b", "+/#"],
  [[], "$a/b", "$a/#"],
  [["logs/#"], "logs/7/error", "logs/+/#"],
  [["logs/#"], "logs", "logs"],
  [["replies/+"], "replies/7", "replies/+"],
  [["jobs/+/done"], "jobs/7/done", "jobs/+/done"],
  [["replies/+", "replies/all"], "replies/7", "replies/7"],
  [["replies/+"], "other/7", "other/#"],
])("among %j, the pattern of %s is %s", (filters, topic, pattern) => {
  expect(trieOf(filters).patternOf("north", topic)).toBe(pattern);
});

function trieOf(filters: string[]) {
  const trie = new FilterTrie<string>();
  for (const filter of filters) trie.set("north", filter, filter);
  return trie;
}

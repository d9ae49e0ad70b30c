import { FilterTrie, SHARD_COUNT, shardOfFilter } from "@dunlin/topic";
import type { Targets, Topics } from "@dunlin/wire";
import fc from "fast-check";
import { expect, test } from "vitest";
import { modelMatches, SEEDED } from "../../../../packages/topic/src/topics.testing.ts";
import type { Cluster } from "../cluster.ts";
import { fakeRuntime, TENANT } from "../fakes.testing.ts";
import { Lookups, PATTERN_ONE_IN } from "./lookups.ts";
import { Matchers } from "./matchers.ts";
import { TopicCache } from "./topic-cache.ts";

const MATCHERS = ["m0", "m1", "m2"];

/** An edge's lookups, and three matchers whose calls and answers each travel until they are let through. */
function world() {
  const { scope, spans, settle } = fakeRuntime();
  const tries = new Map(MATCHERS.map((id) => [id, new FilterTrie<Targets>()]));
  const shards = Array.from({ length: SHARD_COUNT }, (_, shard) => [MATCHERS[shard % 3]!]);
  const travelling: (() => void)[] = [];
  const travel = () => new Promise<void>((arrive) => travelling.push(arrive));
  let invalidate!: (filters: [string, string][]) => Promise<null>;
  const mesh = {
    serve: (served: { invalidate: typeof invalidate }) => ({ invalidate } = served),
    async call(matcher: string, _name: string, { topics }: { topics: Topics }) {
      await travel();
      const trie = tries.get(matcher)!;
      const matched = topics.names.map((name) => trie.match(TENANT, name));
      const answer = {
        filters: matched.flat(),
        counts: matched.map(({ length }) => length),
        indexes: matched.flat().map((_, index) => index),
        patterns: topics.names.map((name) => trie.patternOf(TENANT, name)),
      };
      await travel();
      return answer;
    },
  };
  let loseEdge!: () => void;
  const membership = {
    roster: { matchers: MATCHERS, shards, epoch: 1 },
    onEdgeLoss: (listener: () => void) => (loseEdge = listener),
  };
  const cluster = { id: "edge", scope, mesh, membership } as unknown as Cluster;
  const cache = new TopicCache(2 ** 20);
  const lookups = new Lookups(cluster, spans, new Matchers(cluster), cache, () => {});

  /** The plain model: the filters in force, and those whose change has not reached the edge. */
  const wanted = new Set<string>();
  const changing = new Set<string>();
  return {
    lookups,
    loseEdge,
    cache,
    wanted,
    changing,
    /** The filters in the topic's route, each of which stands there as a group. */
    routeOf: (topic: string) =>
      lookups.routeOf(cache.get(TENANT, topic), undefined)?.groups.map(([filter]) => filter),
    async toggle(filter: string) {
      if (changing.has(filter)) return;
      changing.add(filter);
      const trie = tries.get(shards[shardOfFilter(TENANT, filter)]![0]!)!;
      if (trie.delete(TENANT, filter)) wanted.delete(filter);
      else {
        trie.set(TENANT, filter, { groups: [[filter, true, 0, []]] });
        wanted.add(filter);
      }
      await travel();
      await invalidate([[TENANT, filter]]);
      changing.delete(filter);
    },
    async letThrough(which: number) {
      await settle();
      travelling.splice(which % travelling.length, 1)[0]?.();
      await settle();
    },
    async finish() {
      do await this.letThrough(0);
      while (travelling.length > 0);
    },
  };
}

test("P1: a route has just the filters that match, however lookups and changes overtake each other", async () => {
  const pathOf = (...levels: string[]) =>
    fc
      .array(fc.constantFrom(...levels), { minLength: 1, maxLength: 3 })
      .map((all) => all.join("/"));
  const anyFilter = fc
    .tuple(pathOf("a", "b", "+", "+", "$a"), fc.constantFrom("", "/#"))
    .map((parts) => parts.join(""));
  const step = fc.oneof(
    { weight: 1, arbitrary: fc.record({ filter: fc.nat(3) }) },
    { weight: 4, arbitrary: fc.record({ topic: pathOf("a", "a", "b", "c", "d", "e", "$a") }) },
    { weight: 8, arbitrary: fc.record({ arrival: fc.nat(5) }) },
  );
  const filters = fc.array(anyFilter, { minLength: 4, maxLength: 4 });
  let byPatternCount = 0;
  await fc.assert(
    fc.asyncProperty(
      filters,
      fc.array(step, { minLength: 250, maxLength: 300 }),
      async (filters, steps) => {
        const { cache, wanted, changing, ...edge } = world();
        for (const step of steps) {
          if ("filter" in step) void edge.toggle(filters[step.filter]!);
          else if ("arrival" in step) await edge.letThrough(step.arrival);
          else {
            const { isNew } = cache.get(TENANT, step.topic);
            const route = edge.routeOf(step.topic);
            if (route === undefined) continue;
            const settled = (all: string[]) => all.filter((filter) => !changing.has(filter)).sort();
            const matching = [...wanted].filter((filter) => modelMatches(filter, step.topic));
            expect(settled(route)).toEqual(settled(matching));
            if (isNew) byPatternCount++;
          }
        }
      },
    ),
    { ...SEEDED, numRuns: 150 },
  );
  expect(byPatternCount).toBeGreaterThan(100);
});

test("new topics of a known pattern need no lookup, but for those that a new filter matches", async () => {
  const edge = world();
  void edge.toggle("jobs/+/#");
  await edge.finish();
  for (let n = 0; n < PATTERN_ONE_IN; n++) edge.routeOf(`jobs/1/step${n}`);
  await edge.finish();
  expect(edge.routeOf("jobs/2/failed/twice")).toEqual(["jobs/+/#"]);

  void edge.toggle("jobs/3/done");
  await edge.finish();
  expect(edge.routeOf("jobs/4/done")).toEqual(["jobs/+/#"]);
  expect(edge.routeOf("jobs/3/done")).toBeUndefined();
  await edge.finish();
  expect(edge.routeOf("jobs/3/done")!.sort()).toEqual(["jobs/+/#", "jobs/3/done"]);
  expect(edge.lookups.missCount).toBe(PATTERN_ONE_IN + 1);
});

test("a route that the router has dropped is asked for again, and not taken from its pattern", async () => {
  const edge = world();
  for (let n = 0; n < PATTERN_ONE_IN; n++) edge.routeOf(`jobs/old${n}`);
  await edge.finish();
  expect(edge.routeOf("jobs/2")).toEqual([]);
  edge.cache.get(TENANT, "jobs/2").route = undefined;
  expect(edge.routeOf("jobs/2")).toBeUndefined();
});

test.each([
  ["known", true],
  ["still being asked for", false],
])(
  "the loss of an edge, which announces nothing, ends a pattern that is %s",
  async (_, isKnown) => {
    const edge = world();
    for (let n = 0; n < PATTERN_ONE_IN; n++) edge.routeOf(`jobs/old${n}`);
    while (edge.routeOf("jobs/old0") === undefined) await edge.letThrough(0);
    if (isKnown) await edge.finish();
    edge.loseEdge();
    await edge.finish();
    expect(edge.routeOf("jobs/new")).toBeUndefined();
  },
);

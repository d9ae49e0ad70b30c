import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { SHARD_COUNT } from "@dunlin/topic";
import {
  EMPTY_ROSTER,
  withLeaver,
  withMember,
  withoutMember,
  withOwner,
  type Role,
  type Roster,
} from "./roster.ts";

const profile = { release: "1.2.3", formats: {} };
const as = (role: Role, partitionCount = 12) => ({ role, profile, partitionCount });

const shareOf = ({ shards }: Roster, id: string) => shards.filter(([owner]) => owner === id).length;

/** Each name joins if it is absent, and leaves if it is present. */
function forEachChange(check: (before: Roster, after: Roster, id: string) => void): void {
  const names = fc.array(fc.constantFrom(..."abcdefghi"), { maxLength: 25, size: "max" });
  const run = fc.property(names, (ids) => {
    let roster = EMPTY_ROSTER;
    for (const id of ids) {
      const before = roster;
      roster = roster.matchers.includes(id)
        ? withoutMember(roster, id)
        : withMember(roster, id, as("matcher"));
      if (roster.matchers.length > 0) check(before, roster, id);
      else expect(roster.shards).toEqual([]);
    }
  });
  fc.assert(run, { seed: 1883, numRuns: 40 });
}

test("every shard has a live owner, and shares are equal within one", () => {
  forEachChange((_, roster) => {
    const shares = roster.matchers.map((id) => shareOf(roster, id));
    expect(shares.reduce((sum, share) => sum + share)).toBe(SHARD_COUNT);
    expect(Math.max(...shares) - Math.min(...shares)).toBeLessThanOrEqual(1);
  });
});

test("shards move only to a matcher that joins, or from one that leaves", () => {
  forEachChange((before, after, id) => {
    const moved = after.shards.filter(([owner], shard) => owner !== before.shards[shard]?.[0]);
    expect(moved.length).toBe(shareOf(before, id) + shareOf(after, id));
  });
});

test("a shard that moves is owned since the new epoch, and one that stays keeps its own", () => {
  forEachChange((before, after) => {
    expect(after.epoch).toBe(before.epoch + 1);
    const expected = after.shards.map(([owner], shard) =>
      owner === before.shards[shard]?.[0] ? before.shards[shard][1] : after.epoch,
    );
    expect(after.shards.map(([, since]) => since)).toEqual(expected);
  });
});

test("edges come and go without touching the shards, and a repeated change is none", () => {
  const roster = withMember(EMPTY_ROSTER, "m", as("matcher"));
  const joined = withMember(roster, "e", as("edge"));

  expect(joined).toEqual({ ...roster, edges: ["e"], profiles: { m: profile, e: profile } });
  expect(withoutMember(joined, "e")).toEqual(roster);
  expect(withMember(joined, "e", as("edge"))).toBe(joined);
  expect(withMember(joined, "m", as("matcher"))).toBe(joined);
  expect(withoutMember(joined, "stranger")).toBe(joined);
});

describe("partitions", () => {
  const all = ({ partitions }: Roster) => partitions.map((_, at) => at);
  const heirsOf = ({ partitions }: Roster) => partitions.map(({ heir }) => heir);
  const ownersOf = ({ partitions }: Roster) => partitions.map(({ owner }) => owner);
  const countOf = (ids: unknown[], id: string) => ids.filter((each) => each === id).length;
  /** Every heir has loaded its partitions. */
  const settled = (roster: Roster) =>
    roster.matchers.reduce((next, id) => withOwner(next, id, all(next)), roster);
  const rosterOf = (ids: string, count = 12) =>
    [...ids].reduce(
      (roster, id) => settled(withMember(roster, id, as("matcher", count))),
      EMPTY_ROSTER,
    );

  test.for(["a", "ab", "abc", "abcd"])("divide evenly among the matchers %s", (ids) => {
    const owners = ownersOf(rosterOf(ids));
    expect([...ids].map((id) => countOf(owners, id))).toEqual([...ids].map(() => 12 / ids.length));
  });

  test("move only to a matcher that joins, or from one that leaves, each with a new term", () => {
    const names = fc.array(fc.constantFrom(..."abcdefg"), { maxLength: 25, size: "max" });
    const run = fc.property(fc.constantFrom(1, 5, 12), names, (count, ids) => {
      let after = rosterOf("z", count);
      for (const id of ["a", "z", ...ids]) {
        const before = after;
        if (before.matchers.join() === id) continue;
        after = settled(
          before.matchers.includes(id)
            ? withoutMember(before, id)
            : withMember(before, id, as("matcher", count)),
        );
        const shares = after.matchers.map((each) => countOf(ownersOf(after), each));
        expect(shares.reduce((sum, share) => sum + share)).toBe(count);
        expect(Math.max(...shares) - Math.min(...shares)).toBeLessThanOrEqual(1);
        after.partitions.forEach(({ owner, term }, at) => {
          const old = before.partitions[at]!;
          if (owner !== old.owner) expect([owner, old.owner]).toContain(id);
          expect(term).toBe(old.term + (owner === old.owner ? 0 : 1));
        });
      }
    });
    fc.assert(run, { seed: 1883, numRuns: 60 });
  });

  test("stay with their owner until the heir has loaded, and no other can claim them", () => {
    const joined = withMember(rosterOf("a"), "b", as("matcher"));
    const [due, kept] = [heirsOf(joined).indexOf("b"), heirsOf(joined).indexOf("a")];
    expect([countOf(ownersOf(joined), "a"), countOf(heirsOf(joined), "b")]).toEqual([12, 6]);
    expect(withOwner(joined, "b", [kept])).toBe(joined);

    const claimed = withOwner(joined, "b", [due]);

    expect([claimed.partitions[due], countOf(ownersOf(claimed), "b")]).toEqual([
      { owner: "b", heir: "b", term: 2 },
      1,
    ]);
    expect(withOwner(claimed, "b", [due])).toBe(claimed);
    expect(withOwner(claimed, "a", [due])).toBe(claimed);
  });

  test("of a stopping matcher get heirs while it serves, and those of a dead one have no owner", () => {
    const roster = rosterOf("abc");
    const [stopping, bereft] = [withLeaver(roster, "a"), withoutMember(roster, "a")];

    expect([ownersOf(stopping), stopping.shards]).toEqual([ownersOf(roster), roster.shards]);
    expect([..."abc"].map((id) => countOf(heirsOf(stopping), id))).toEqual([0, 6, 6]);
    expect(heirsOf(bereft)).toEqual(heirsOf(stopping));
    expect(ownersOf(bereft)).toEqual(ownersOf(roster).map((id) => (id === "a" ? undefined : id)));
    expect(withoutMember(settled(stopping), "a")).toEqual(settled(bereft));
  });

  test("stay with the last matcher while it stops, until another joins", () => {
    const stopping = withLeaver(rosterOf("a"), "a");

    expect(countOf(heirsOf(stopping), "a")).toBe(12);
    expect(countOf(heirsOf(withMember(stopping, "b", as("matcher"))), "b")).toBe(12);
  });
});

test("members of one role on one host are numbered, and a number is used again once it is free", () => {
  const on = (name: string, role: Role) => ({ ...as(role), profile: { ...profile, name } });
  let roster = withMember(EMPTY_ROSTER, "m", on("pi", "matcher"));
  for (const id of "abc") roster = withMember(roster, id, on("pi", "edge"));
  roster = withMember(withoutMember(roster, "b"), "d", on("pi", "edge"));
  roster = withMember(roster, "e", on("pod-7", "edge"));
  const names = [..."macde"].map((id) => roster.profiles[id]!.name);
  expect(names).toEqual(["pi", "pi", "pi#3", "pi#2", "pod-7"]);
});

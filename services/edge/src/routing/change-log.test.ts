import fc from "fast-check";
import { expect, test } from "vitest";
import { matches } from "@dunlin/topic";
import { ChangeLog } from "./change-log.ts";

const anyTenant = fc.constantFrom("north", "south");
const anyTopic = fc.constantFrom("a", "b", "a/a", "a/b", "b/a", "a/b/c", "$a/b");
const anyFilter = fc.oneof(anyTopic, fc.constantFrom("#", "+", "a/#", "+/b", "b/+/#", "$a/+"));
const anyChanges = fc.array(fc.tuple(anyTenant, anyFilter), { maxLength: 30, size: "max" });

function compare(
  generationBytesMax: number | undefined,
  isRight: (said: boolean, truth: boolean) => boolean,
): void {
  const run = fc.property(anyChanges, anyTenant, anyTopic, (changes, tenant, topic) => {
    const log = new ChangeLog(generationBytesMax);
    const matching = changes.map(([owner, filter]) => owner === tenant && matches(filter, topic));
    const versions = [log.version];
    return changes.every((change, last) => {
      log.record([change]);
      versions.push(log.version);
      return versions.every((version, from) =>
        isRight(log.affects(tenant, topic, version), matching.slice(from, last + 1).includes(true)),
      );
    });
  });
  fc.assert(run, { seed: 1883, numRuns: 150 });
}

test("with room, a route is spoiled by just the later changes that match it", () => {
  compare(undefined, (said, truth) => said === truth);
});

test.for([0, 500, 2000])("P1 with room for %i bytes, no matching change is missed", (bytes) => {
  compare(bytes, (said, truth) => said || !truth);
});

test("under endless changes, a route in use is spared and one left unused is given up", () => {
  const log = new ChangeLog(2000);

  for (let count = 0; count < 200; count++) {
    const checkedAt = log.version;
    log.record([
      ["t", `other/${count}`],
      ["t", `other/${count}/#`],
    ]);
    expect(log.affects("t", "mine", checkedAt)).toBe(false);
  }

  expect(log.affects("t", "mine", 0)).toBe(true);
});

test("after everything is spoiled, only later changes count", () => {
  const log = new ChangeLog();
  log.record([["t", "a"]]);
  const before = log.version;

  log.invalidateAll();
  const after = log.version;
  log.record([["t", "b"]]);

  expect(log.affects("t", "other", before)).toBe(true);
  expect(["a", "b"].map((topic) => log.affects("t", topic, after))).toEqual([false, true]);
});

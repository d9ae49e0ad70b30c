import fc from "fast-check";
import { expect, test } from "vitest";
import { globMatches, parseGlob } from "./glob.ts";
import { NameIndex } from "./name-index.ts";

test("the index agrees with trying every pattern", () => {
  const text = (...letters: string[]) =>
    fc.string({ unit: fc.constantFrom(...letters), maxLength: 5 });
  const property = fc.property(
    fc.array(text("a", "b", "*", "?")),
    text("a", "b"),
    (patterns, name) => {
      const index = new NameIndex<string>();
      for (const pattern of patterns) index.add(pattern, pattern);
      const wild = patterns.filter(
        (each) => /[*?]/.test(each) && globMatches(parseGlob(each), name),
      );
      expect(index.matching(name)).toEqual([...patterns.filter((each) => each === name), ...wild]);
    },
  );
  fc.assert(property, { numRuns: 1000 });
});

import fc from "fast-check";
import { expect, test } from "vitest";
import { ANY_RUN, globMatches, parseGlob } from "./glob.ts";

const textOf = (...units: string[]) => fc.string({ unit: fc.constantFrom(...units), maxLength: 8 });

test("a glob agrees with a regular expression", () => {
  const property = fc.property(
    textOf("a", "/", "🐦", "*", "?"),
    textOf("a", "/", "🐦"),
    (glob, text) => {
      const model = new RegExp(`^${glob.replaceAll("?", ".").replaceAll("*", ".*")}$`, "u");
      expect(globMatches(parseGlob(glob), text)).toBe(model.test(text));
    },
  );
  fc.assert(property, { numRuns: 3000 });
});

test("many stars cost one pass over the text, not one for each way of placing them", () => {
  let reads = 0;
  const variable = () => (reads++, "a");
  const glob = [...Array.from({ length: 20 }, () => [ANY_RUN, variable] as const).flat(), "b"];
  expect(globMatches(glob, "a".repeat(10_000))).toBe(false);
  expect(reads).toBeLessThanOrEqual(10_001);
});

import { expect, test } from "vitest";
import { checkFormatVersion, findMismatch, FORMATS, type Versions } from "./format.ts";

const runTogether = (one: Versions, other: Versions) =>
  [findMismatch({ link: one }, { link: other }), findMismatch({ link: other }, { link: one })].map(
    (format) => format === undefined,
  );

test.for<[Versions, Versions, boolean]>([
  [[1, 1], [1, 2], true],
  [[1, 2], [1, 2, 2], true],
  [[1, 2, 2], [2, 2], true],
  [[1, 1], [2, 2], false],
  [[1, 1], [1, 2, 2], false],
  // They share version 2, but the first writes 1.
  [[1, 2], [2, 2], false],
])("releases with %j and %j run together: %s", ([one, other, expected]) => {
  expect(runTogether(one, other)).toEqual([expected, expected]);
});

test("a mismatch is named, and a format that only one release has is none", () => {
  expect(findMismatch({ ...FORMATS, journal: [98, 99] })).toBe("journal");
  expect(
    [FORMATS, {}, { ...FORMATS, later: [7, 7] } as const].map((peer) => findMismatch(peer)),
  ).toEqual([undefined, undefined, undefined]);
});

test.for([
  [99, /a record has format version 99, newer .*upgrade/],
  [1, /a record has format version 1, older/],
  [0, /damaged/],
  ["2", /damaged/],
] as const)("version %j of the journal is refused", ([version, sentence]) => {
  expect(() => checkFormatVersion("journal", version, "a record")).toThrow(sentence);
});

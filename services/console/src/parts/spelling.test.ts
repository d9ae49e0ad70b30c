import fc from "fast-check";
import { expect, test } from "vitest";
import { fromVisible, visible, visibleName } from "./spelling.ts";

test.for([
  ["a space between words stays", "living room/lamp", "living room/lamp"],
  ["a trailing space", "a ", "a\\u{20}"],
  ["a leading space", " a", "\\u{20}a"],
  ["a doubled space", "a  b", "a\\u{20}\\u{20}b"],
  ["a space at either end of a level", "a / b", "a\\u{20}/\\u{20}b"],
  ["a space that does not break", "a\u00a0b", "a\\u{a0}b"],
  ["line breaks and tabs", "a\r\n\t", "a\\u{d}\\u{a}\\u{9}"],
  ["a letter with no ink", "a\u3164", "a\\u{3164}"],
  ["text that only looks spelt out", "a\\u{20}", "a\\u{5c}u{20}"],
  ["any other backslash stays", "DOMAIN\\user", "DOMAIN\\user"],
] as const)("in a name: %s", ([, name, shown]) => expect(visibleName(name)).toBe(shown));

test("a payload keeps its spaces, tabs and line feeds", () => {
  expect(visible(" a  b\t\r\n\0")).toBe(" a  b\t\\u{d}\n\\u{0}");
});

test("a number that is no character is left as it was typed", () => {
  expect(fromVisible("\\u{110000} \\u{} \\u{10FFFF}")).toBe("\\u{110000} \\u{} \u{10ffff}");
});

test("whatever is shown reads back as it was, so no two texts are shown alike", () => {
  const unit = fc.constantFrom(..."\\uU{}d5c /\r\n\u202e\u{e0001}", "\\u{", "\\U{", "d}");
  fc.assert(
    fc.property(fc.string({ unit }), (text) => {
      expect(fromVisible(visible(text))).toBe(text);
      expect(fromVisible(visibleName(text))).toBe(text);
    }),
    { numRuns: 2000 },
  );
});

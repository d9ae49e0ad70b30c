import fc from "fast-check";
import { expect, test } from "vitest";
import { mergePages, takePage } from "./paging.ts";

const itself = (key: string) => key;

function readAll(members: string[][], limit: number): string[][] {
  const pages = [];
  let after: string | undefined;
  do {
    const paging = { after, limit };
    const answers = members.map((keys) => takePage(keys, itself, paging));
    const page = mergePages(answers, itself, paging);
    pages.push(page.items);
    after = page.next;
  } while (after !== undefined);
  return pages;
}

test("pages merged from several members give every key once, in order", () => {
  const anyKeys = fc.uniqueArray(fc.string({ minLength: 1, maxLength: 3 }), { size: "medium" });
  fc.assert(
    fc.property(anyKeys, fc.integer({ min: 1, max: 9 }), (keys, limit) => {
      const members = [0, 1, 2].map((member) => keys.filter((_, at) => (at % 5) % 3 === member));
      const pages = readAll(members, limit);
      expect(pages.flat()).toEqual(keys.toSorted());
      expect(pages.length).toBe(Math.max(Math.ceil(keys.length / limit), 1));
    }),
  );
});

test("long keys shorten a page, and another member's keys do not overtake them", () => {
  const long = [..."abcdefghij"].map((letter) => letter.repeat(65_535));
  const pages = readAll([long, ["z"]], 100);
  expect(pages.map((page) => page.length)).toEqual([4, 4, 3]);
  expect(pages.flat()).toEqual([...long, "z"]);
});

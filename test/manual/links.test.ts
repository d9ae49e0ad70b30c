import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { anchorsOf, PAGES, proseOf, ROOT } from "./pages.ts";

function linksOf(page: string) {
  return [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].map(
    ([, path, anchor]) => ({ page, file: path ? join(dirname(page), path) : page, anchor }),
  );
}

test("every link in the manual leads to a file, and to a heading of it", () => {
  const broken = PAGES.flatMap(linksOf).filter(
    ({ file, anchor }) =>
      !existsSync(join(ROOT, file)) || (anchor && !anchorsOf(file).includes(anchor)),
  );
  expect(broken).toEqual([]);
});

test("the README links to every page", () => {
  const pages = PAGES.filter((page) => page.startsWith("docs/"));
  expect(linksOf("README.md").map(({ file }) => file)).toEqual(expect.arrayContaining(pages));
});

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** Paths here start at the repository's root. */
export const read = (path: string) => readFileSync(join(ROOT, path), "utf8");

export const PAGES = [
  "README.md",
  "CHANGELOG.md",
  "test/bench/README.md",
  ...readdirSync(join(ROOT, "docs"))
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];

/** A page without its blocks of code, in which a comment would look like a heading. */
export const proseOf = (page: string) => read(page).replace(/^```.*?^```/gms, "");

/** The anchors that GitHub and GitLab give to a page's headings. */
export function anchorsOf(page: string): string[] {
  return [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading!
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

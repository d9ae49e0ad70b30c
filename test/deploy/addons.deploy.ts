import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { buildImage, inside } from "./support/dockerfile.ts";
import { cleanCopy } from "./support/installed.ts";
import { CLEAN_ENV, newFolder, run } from "./support/programs.ts";

// A registry may be behind a proxy that has an authority of its own.
const env = { ...CLEAN_ENV, NODE_EXTRA_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS };
const npm = (cwd: string, ...args: string[]) =>
  run("npm", [...args, "--prefer-offline", "--no-audit", "--no-fund"], { cwd, env });

/** Each installs from a fresh clone, and gives the folder that it filled. */
const installs: Record<string, (clone: string) => Promise<string>> = {
  "npm install --omit=dev": (clone) => npm(clone, "install", "--omit=dev").then(() => clone),
  "the build before npm start": (clone) => npm(clone, "run", "build").then(() => clone),
  "the tarball": async (clone) => {
    const [tarball, prefix] = [(await npm(clone, "pack", "--silent")).trim(), newFolder()];
    await npm(clone, "install", "--global", "--prefix", prefix, `./${tarball}`);
    return prefix;
  },
  "the image": async (clone) => inside(await buildImage(clone), "."),
};

test.for(Object.keys(installs))("%s compiles no addon", async (name) => {
  const folder = await installs[name]!(await cleanCopy());
  const paths = readdirSync(folder, { recursive: true, encoding: "utf8" });
  const ending = (end: string) => paths.filter((path) => path.endsWith(end));

  expect(ending("dist/dunlin.js")).not.toEqual([]);
  // node-gyp writes this before it compiles anything.
  expect(ending("build/config.gypi")).toEqual([]);
});

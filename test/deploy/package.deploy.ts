import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test, type TestContext } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { natsBinary } from "../support/nats-source.ts";
import { cleanCopy, expectMainJob } from "./support/installed.ts";
import { CLEAN_ENV, newFolder, run } from "./support/programs.ts";

const npm = (cwd: string, ...args: string[]) =>
  run("npm", [...args, "--prefer-offline", "--no-audit", "--no-fund"], { cwd });

async function gitUrl(): Promise<string> {
  const cwd = await cleanCopy();
  const author = ["-c", "user.name=test", "-c", "user.email=test@example.com"];
  await run("git", ["init"], { cwd });
  await run("git", ["add", "."], { cwd });
  await run("git", [...author, "commit", "--no-gpg-sign", "--message", "All"], { cwd });
  return `git+file://${cwd}`;
}

async function expectToWork(program: string, context: TestContext): Promise<void> {
  const settings = { DUNLIN_DATA_DIR: newFolder(), DUNLIN_NATS_SERVER: await natsBinary() };
  await expectMainJob([program, "start"], { ...CLEAN_ENV, ...settings }, context);
}

async function installGlobally(prefix: string, source: string): Promise<void> {
  await npm(newFolder(), "install", "--global", "--prefix", prefix, source);
  const cwd = join(prefix, "lib/node_modules/dunlin");
  expect(readdirSync(cwd)).toEqual([
    "LICENSE",
    "README.md",
    "dist",
    "node_modules",
    "package.json",
  ]);
  // The broker loads these only on demand, so it would start without them.
  const imports = Object.keys(manifest.dependencies).map((name) => `import "${name}";`);
  await run(process.execPath, ["--input-type=module", "--eval", imports.join("")], { cwd });
}

test("a tarball does the main job, and so does a git URL installed over it", async (context) => {
  const [clone, packed, prefix] = [await cleanCopy(), newFolder(), newFolder()];
  const tarball = (await npm(clone, "pack", "--silent", "--pack-destination", packed)).trim();
  rmSync(clone, { recursive: true });
  await installGlobally(prefix, join(packed, tarball));
  await expectToWork(join(prefix, "bin/dunlin"), context);

  await installGlobally(prefix, await gitUrl());
  await expectToWork(join(prefix, "bin/dunlin"), context);
});

test("a first global install from a git URL does the main job", async (context) => {
  const prefix = newFolder();
  await installGlobally(prefix, await gitUrl());
  await expectToWork(join(prefix, "bin/dunlin"), context);
});

test("a project's install from a git URL does the main job", async (context) => {
  const project = newFolder();
  await npm(project, "init", "--yes");
  await npm(project, "install", await gitUrl());
  await expectToWork(join(project, "node_modules/.bin/dunlin"), context);
});

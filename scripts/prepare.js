// Builds dist/ for `npm pack` and for an install from a git URL.
// Plain JavaScript, since it may run before anything is installed.
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, realpathSync, unlinkSync } from "node:fs";
import { basename, join } from "node:path";

// npm hands its own flags down to scripts.
const HERE = ["--global=false", "--location=project", "--dry-run=false", "--prefix=."];

function run(command, ...args) {
  // Standard output is left to `npm pack --silent`, which prints the tarball's name there.
  const { status } = spawnSync(command, args, { stdio: ["ignore", process.stderr, "inherit"] });
  if (status !== 0) process.exit(status ?? 1);
}

/**
 * For `npm install --global GIT-URL`, npm makes a temporary clone and runs `npm install` in it. That
 * inherits --global, so it replaces the folder that is being installed with a link to the clone,
 * which is about to be deleted. This puts the folder back. The dependencies of an earlier install
 * went with the folder, though npm still counts on them, so the package brings them all.
 *
 * package.json bundles one dependency at all times, because npm then unpacks this package before
 * its dependencies. Otherwise it would be writing them into the folder as that is replaced.
 */
function repairGlobalInstallFromGit() {
  const clone = realpathSync(".");
  if (!basename(clone).startsWith("git-clone")) return;
  const target = join(process.env.npm_config_global_prefix, "lib/node_modules/dunlin");
  if (!existsSync(target) || realpathSync(target) !== clone) return;
  unlinkSync(target);
  mkdirSync(target);
  run("npm", "pkg", "set", "bundleDependencies=true", "--json", ...HERE);
}

if (!existsSync("node_modules/esbuild") || !existsSync("node_modules/@dunlin/cli")) {
  const forTheBuild = ["--omit=dev", "--include=optional"];
  run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", ...forTheBuild, ...HERE);
}
run(process.execPath, "scripts/bundle.js");
repairGlobalInstallFromGit();

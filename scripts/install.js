// Installs the dependencies if they are missing or older than the lock file.
// Plain JavaScript, since it runs before anything is installed.
import { spawnSync } from "node:child_process";
import { statSync } from "node:fs";

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (changedAt("node_modules/.package-lock.json") < changedAt("package-lock.json")) {
  console.error("Installing dependencies...");
  // Some libraries under testcontainers and AWS's SDK have install scripts, which they work without.
  const flags = ["--ignore-scripts", "--no-save", "--include=dev", "--no-audit", "--no-fund"];
  process.exitCode = spawnSync("npm", ["install", ...flags], { stdio: "inherit" }).status ?? 1;
}

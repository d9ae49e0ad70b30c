// Runs each workspace's unit tests and then the cluster tests, and adds up their reports.
import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";

const workspaces = ["packages", "services"].flatMap((parent) =>
  readdirSync(parent).map((name) => `${parent}/${name}`),
);
const reports = [".", ...workspaces].map((folder) => `${folder}/.turbo/tests.json`);
// Turbo puts back the report of a task that it has cached.
for (const path of reports) rmSync(path, { force: true });

// One after the other, since a cluster on a busy machine takes its members for dead.
const env = { ...process.env, TURBO_TELEMETRY_DISABLED: "1" };
const runs = ["test", "test:cluster"].map((task) =>
  spawnSync("turbo", ["run", task, "--continue", "--log-order=stream"], { env, stdio: "inherit" }),
);

let [passed, failed] = [0, 0];
for (const path of reports.filter((path) => existsSync(path))) {
  const { numPassedTests, testResults } = JSON.parse(readFileSync(path, "utf8"));
  passed += numPassedTests;
  // A file can fail with no failed test: in an import, or in a hook.
  for (const { assertionResults } of testResults.filter(({ status }) => status === "failed")) {
    failed += assertionResults.filter(({ status }) => status === "failed").length || 1;
  }
}
// So can a whole run: on an unhandled error, or before it has written a report.
if (runs.some(({ status }) => status !== 0)) failed ||= 1;
console.log(`${passed} passed, ${failed} failed`);
process.exitCode = failed > 0 ? 1 : 0;

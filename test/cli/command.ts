import { spawn, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished } from "vitest";
import { BUNDLE, Dunlin, ENV, type Flags } from "../support/dunlin.ts";
import { until } from "../support/until.ts";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export { BUNDLE };
export const ANY_PORTS = ["--port=0", "--http-port=0", "--admin-port=0"];

export function scratchFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), "dunlin-cli-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true, maxRetries: 10 }));
  return folder;
}

export function launch(command: "start" | "edge" | "matcher", flags: Flags): Dunlin {
  const dunlin = new Dunlin(command, command, flags);
  onTestFinished(async () => void (await dunlin.kill()));
  return dunlin;
}

/** `dunlin start` on the embedded server, once every process is ready. */
export async function startBroker(flags: Flags = {}): Promise<Dunlin> {
  const dunlin = launch("start", { "data-dir": scratchFolder(), ...flags });
  await dunlin.logged({ msg: "Dunlin is running" });
  return dunlin.ready();
}

/** Runs a program as a shell would: in a process group of its own, with its two outputs apart. */
export function runJob(program: string, args: readonly string[], more?: NodeJS.ProcessEnv) {
  const env = { ...ENV, ...more };
  const child = spawn(program, args, { cwd: ROOT, env, detached: true });
  const job = {
    child,
    stdout: "",
    stderr: "",
    isOver: false,
    ended: () => until("the command to end", () => job.isOver).then(() => child.exitCode),
    printed: (pattern: RegExp) => until(String(pattern), () => pattern.exec(job.stdout)),
    signalGroup: (signal: NodeJS.Signals) => process.kill(-child.pid!, signal),
  };
  child.stdout.on("data", (chunk) => (job.stdout += chunk));
  child.stderr.on("data", (chunk) => (job.stderr += chunk));
  child.on("close", () => (job.isOver = true));
  onTestFinished(() => void (job.isOver || job.signalGroup("SIGKILL")));
  return job;
}

/** Expects the command to exit with one line on standard error, and gives that line. */
export async function refusal(...args: string[]): Promise<string> {
  const job = runJob(process.execPath, [BUNDLE, ...args]);
  expect(await job.ended(), job.stderr).toBe(2);
  expect(job.stderr).toMatch(/^[^\n]+[.?]\n$/);
  return job.stderr.trim();
}

/** The ids of every process that a log names. */
export function pidsIn(log: string): number[] {
  const pids = [...log.matchAll(/"(?:pid|natsPid|childPid)":(\d+)/g)].map(([, pid]) => Number(pid));
  return [...new Set(pids)];
}

/** A zombie does not count: a container's first process may never reap it. */
export function isRunning(pid: number): boolean {
  const { stdout, error } = spawnSync("ps", ["-o", "stat=", "-p", String(pid)], {
    encoding: "utf8",
  });
  if (error) throw error;
  return /^\s*[^Z\s]/.test(stdout);
}

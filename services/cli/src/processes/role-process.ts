import { createInterface } from "node:readline";
import type { Logger } from "@dunlin/telemetry";
import type { Ports } from "../announce.ts";
import type { Context } from "../context.ts";
import { refusedExitCode } from "../exit.ts";
import type { Role, Settings } from "../settings/schema.ts";
import { toVariables } from "../settings/variables.ts";
import { welcomeMessage } from "../welcome.ts";
import { supervise } from "./supervise.ts";
import type { Program, TiedChild } from "./tied-child.ts";

/** A child that runs `dunlin edge`, `dunlin matcher` or `dunlin connector`. */
export interface RoleProcess extends Pick<Program, "env" | "lockFd" | "hasChannel"> {
  readonly role: Role;
  /** For the log. */
  readonly name: string;
  /** Asked again for each restart. */
  settings(): Settings;
  onSpawn?(child: TiedChild): void;
  onLogged?(message: string, fields: object): void;
  /**
   * It ended unasked, with a `refusal` if there is something for the operator to fix. Return an
   * error to end this process too, or nothing to restart it.
   */
  onExit(refusal: string | undefined): Error | undefined;
}

export interface Running {
  readonly role: Role;
  readonly stop: () => Promise<void>;
}

/** What answers on one admin port. */
export interface Started {
  readonly processes: readonly Running[];
  readonly ready: Promise<Ports>;
}

interface LogRecord {
  readonly level: "trace" | "debug" | "info" | "warn" | "error" | "fatal";
  readonly msg: string;
  time?: string;
}

/** Once its clients are gone, a process needs at most 22 s. */
const windDownMs = 30_000;
const timerMsMax = 2 ** 31 - 1;
const stderrCharsMax = 16 * 1024;

/** Keeps the child running, with its log in ours, until the returned function is called. */
export function runRole(context: Context, roleProcess: RoleProcess): () => Promise<void> {
  const { role, name, env, lockFd, hasChannel } = roleProcess;
  const { settings, log } = context;
  // The child has applied the log level already.
  const relay = log.child({}, { level: "trace" });
  let stderr = "";

  function onRecord({ level, msg, ...fields }: LogRecord): void {
    delete fields.time;
    if (msg !== welcomeMessage) relay[level](fields, msg);
    roleProcess.onLogged?.(msg, fields);
  }

  return supervise(context, {
    name,
    stopMsMax: stopMsMaxOf(role, settings),
    program: () => ({
      command: process.execPath,
      args: [...process.execArgv, ...process.argv.slice(1, 2), role],
      env: { ...toVariables({ ...roleProcess.settings(), "log-format": "json" }), ...env },
      lockFd,
      hasChannel,
    }),
    onSpawn(child) {
      stderr = "";
      child.stderr.setEncoding("utf8").on("data", (text: string) => {
        stderr = (stderr + text).slice(-stderrCharsMax);
      });
      // With one writer, long lines from several children cannot interleave.
      createInterface(child.stdout).on("line", (line) => {
        const record = parseRecord(line, log);
        if (record) onRecord(record);
      });
      roleProcess.onSpawn?.(child);
    },
    onExit(code) {
      const lastWords = stderr.trim();
      const refusal = code === refusedExitCode ? lastWords.split("\n").at(-1) : undefined;
      const error = roleProcess.onExit(refusal);
      // A refusal that ends this process is printed then.
      if (lastWords && !(error && refusal))
        log.error({ role, stderr: lastWords }, `${name} reported an error`);
      return error;
    },
  });
}

/** Connectors stop first, then edges, then matchers: each needs the next to finish what is in flight. */
export function stopInTiers({ lifecycle }: Context, all: readonly Running[]): void {
  for (const role of ["matcher", "edge", "connector"]) {
    const tier = all.filter((each) => each.role === role);
    lifecycle.onStop(() => Promise.all(tier.map(({ stop }) => stop())));
  }
}

/** An edge is given all the time that its settings let it take over draining. */
export function stopMsMaxOf(role: Role, settings: Settings): number {
  const drainSeconds =
    settings["drain-delay"] + settings["max-connections"] / settings["drain-rate"];
  return Math.min(windDownMs + (role === "edge" ? drainSeconds * 1000 : 0), timerMsMax);
}

/** A killed child may leave half a line, and Node's own diagnostics are not JSON. */
function parseRecord(line: string, log: Logger): LogRecord | undefined {
  try {
    if (line.startsWith('{"level":')) return JSON.parse(line) as LogRecord;
  } catch {
    // Logged as text below.
  }
  log.warn({ line }, "a child printed something other than a log record");
  return undefined;
}

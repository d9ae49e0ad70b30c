import { createInterface } from "node:readline";
import { LISTENERS } from "@dunlin/edge";
import { deferred, StartupError } from "@dunlin/runtime";
import type { Logger } from "@dunlin/telemetry";
import type { Ports } from "../announce.ts";
import type { Context } from "../context.ts";
import { refusedExitCode } from "../exit.ts";
import { layOut, type Member } from "../settings/layout.ts";
import type { Settings } from "../settings/schema.ts";
import { toVariables } from "../settings/variables.ts";
import { welcomeMessage } from "../welcome.ts";
import { supervise } from "./supervise.ts";

type LogRecord = Ports & {
  readonly level: "trace" | "debug" | "info" | "warn" | "error" | "fatal";
  readonly msg: string;
  time?: string;
};

interface Running {
  readonly role: Member["role"];
  readonly ready: Promise<Ports>;
  readonly stop: () => Promise<void>;
}

/** Once its clients are gone, a process needs at most 22 s. */
const windDownMs = 30_000;
const timerMsMax = 2 ** 31 - 1;
const stderrCharsMax = 16 * 1024;

/** Runs each member as a process of its own, and resolves when all are ready. */
export function startLocalCluster(context: Context, lockFd: number | undefined): Promise<Ports[]> {
  const { settings, lifecycle } = context;
  const members = layOut(settings).map((member) => startMember(member, context, lockFd));
  // They stop in the reverse order: each needs those before it to finish what is in flight.
  for (const role of ["matcher", "edge", "connector"]) {
    const tier = members.filter((member) => member.role === role);
    lifecycle.onStop(() => Promise.all(tier.map(({ stop }) => stop())));
  }
  return lifecycle.until(Promise.all(members.map(({ ready }) => ready)));
}

/** An edge is given all the time that its settings let it take over draining. */
export function stopMsMaxOf(role: Member["role"], settings: Settings): number {
  const drainSeconds =
    settings["drain-delay"] + settings["max-connections"] / settings["drain-rate"];
  return Math.min(windDownMs + (role === "edge" ? drainSeconds * 1000 : 0), timerMsMax);
}

function startMember(member: Member, context: Context, lockFd: number | undefined): Running {
  const { role } = member;
  const { settings, log } = context;
  // The child has applied the log level already.
  const relay = log.child({}, { level: "trace" });
  let { ports } = member;
  let wasReady = false;
  let stderr = "";
  const ready = deferred<Ports>();

  function onRecord({ level, msg, ...fields }: LogRecord): void {
    delete fields.time;
    if (msg !== welcomeMessage) relay[level](fields, msg);
    if (msg !== "ready" || !("adminPort" in fields)) return;

    // Clients must find a restarted child where it was, also if it took any free port.
    const bound = Object.values(LISTENERS).map(
      ({ setting, field }) => [setting, fields[field] ?? 0] as const,
    );
    ports = { ...Object.fromEntries(bound), "admin-port": fields.adminPort };
    wasReady = true;
    ready.resolve(fields);
  }

  const stop = supervise(context, {
    name: role,
    stopMsMax: stopMsMaxOf(role, settings),
    program: () => ({
      command: process.execPath,
      args: [...process.execArgv, ...process.argv.slice(1, 2), role],
      env: toVariables({ ...settings, ...ports, "log-format": "json" }),
      lockFd,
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
    },
    onExit(code) {
      const lastWords = stderr.trim();
      if (code === refusedExitCode && !wasReady) {
        return new StartupError(lastWords.split("\n").at(-1));
      }
      if (lastWords) log.error({ role, stderr: lastWords }, `${role} reported an error`);
      return undefined;
    },
  });
  return { role, ready: ready.promise, stop };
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

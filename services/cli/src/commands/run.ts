import type { Command } from "commander";
import { forgetAllMembers } from "@dunlin/cluster";
import { createLogger } from "@dunlin/telemetry";
import type { Ports } from "../announce.ts";
import type { Context } from "../context.ts";
import { startEmbedded } from "../embedded/start-embedded.ts";
import { Lifecycle } from "../lifecycle.ts";
import { startLocalCluster } from "../processes/local-cluster.ts";
import { stopInTiers } from "../processes/role-process.ts";
import { serve } from "../serve.ts";
import { checkFiles } from "../settings/check-files.ts";
import { addSettingFlags } from "../settings/flags.ts";
import { isOneBroker } from "../settings/layout.ts";
import { loadSettings } from "../settings/load.ts";
import { clusterOptions, loggerOptions } from "../settings/options.ts";
import type { CommandName, Settings } from "../settings/schema.ts";
import { welcome } from "../welcome.ts";
import { findParent } from "../workers/parent-link.ts";
import { openWorkers } from "../workers/parent.ts";

const summaries: Record<CommandName, string> = {
  start:
    "Run a whole broker: an edge, a matcher, any connectors and, without --nats-url, a NATS server.",
  edge: "Run an edge, which serves MQTT clients. Needs --nats-url.",
  matcher: "Run one matcher, which finds the subscribers of topics. Needs --nats-url.",
  connector: "Run a share of the connectors. Needs --nats-url and --connectors-file.",
};

export function addRunCommands(program: Command): void {
  for (const name of Object.keys(summaries) as CommandName[]) {
    const command = program.command(name).description(summaries[name]);
    const flags = addSettingFlags(command, name);
    command.action(() => run(name, loadSettings(name, flags, process.env)));
  }
}

function run(command: CommandName, settings: Settings): Promise<void> {
  const log = createLogger(loggerOptions(settings));
  const parent = findParent();
  // That Dunlin is stopping is said once, by the parent.
  const lifecycle = new Lifecycle(log.child({ pid: process.pid }, parent ? { level: "warn" } : {}));
  const context = { settings, lifecycle, log };
  return lifecycle.run(async () => {
    if (command === "start") await welcome(context, await startAll(context));
    else if (parent) await serve(command, context, parent);
    else if (command === "edge") await welcome(context, [await startWithWorkers("edge", context)]);
    else await serve(command, context);
  });
}

/** Resolves once everything that `dunlin start` runs is ready. */
async function startAll(context: Context): Promise<Ports[]> {
  // Before a nats-server is fetched or started. The edges log any warnings.
  checkFiles(context.settings, context.log.child({}, { level: "silent" }));
  const embedded = context.settings["nats-url"] ? undefined : await startEmbedded(context);
  const settings = { ...context.settings, ...embedded?.settings };
  // The folder's lock proves that the last run's processes are dead, so skip their leases.
  if (embedded) {
    await context.lifecycle.until(
      forgetAllMembers(clusterOptions(settings, context.log, embedded)),
    );
  }

  return isOneBroker(settings)
    ? [await startWithWorkers("broker", { ...context, settings }, embedded?.lockFd)]
    : startLocalCluster({ ...context, settings }, embedded?.lockFd);
}

/** With one worker, this process is that worker. */
async function startWithWorkers(
  role: "edge" | "broker",
  context: Context,
  lockFd?: number,
): Promise<Ports> {
  if (context.settings.workers === 1) return serve(role, context);
  const start = await openWorkers(role, context, lockFd);
  const { processes, ready } = start();
  stopInTiers(context, processes);
  return context.lifecycle.until(ready);
}

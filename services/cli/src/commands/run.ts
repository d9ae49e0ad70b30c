import type { Command } from "commander";
import { forgetAllMembers } from "@dunlin/cluster";
import { createLogger } from "@dunlin/telemetry";
import type { Context } from "../context.ts";
import { startEmbedded } from "../embedded/start-embedded.ts";
import { Lifecycle } from "../lifecycle.ts";
import { startLocalCluster } from "../processes/local-cluster.ts";
import { serve } from "../serve.ts";
import { checkFiles } from "../settings/check-files.ts";
import { addSettingFlags } from "../settings/flags.ts";
import { isOneProcess } from "../settings/layout.ts";
import { loadSettings } from "../settings/load.ts";
import { clusterOptions, loggerOptions } from "../settings/options.ts";
import type { CommandName, Settings } from "../settings/schema.ts";
import { welcome } from "../welcome.ts";

const summaries: Record<CommandName, string> = {
  start:
    "Run a whole broker: an edge, a matcher, any connectors and, without --nats-url, a NATS server.",
  edge: "Run one edge, which serves MQTT clients. Needs --nats-url.",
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
  const lifecycle = new Lifecycle(log.child({ pid: process.pid }));
  return lifecycle.run(() => start(command, { settings, lifecycle, log }));
}

/** Resolves once everything that the command runs is ready. */
async function start(command: CommandName, context: Context): Promise<void> {
  if (command !== "start") return welcome(context, [await serve(command, context)]);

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

  const members = isOneProcess(settings)
    ? [await serve("broker", { ...context, settings })]
    : await startLocalCluster({ ...context, settings }, embedded?.lockFd);
  await welcome(context, members);
}

import { forgetAllMembers } from "@dunlin/cluster";
import type { Context } from "./context.ts";
import { startEmbedded } from "./embedded/start-embedded.ts";
import { startLocalCluster } from "./processes/local-cluster.ts";
import { serve } from "./serve.ts";
import { checkFiles } from "./settings/check-files.ts";
import { isOneProcess } from "./settings/layout.ts";
import { clusterOptions } from "./settings/options.ts";
import type { CommandName } from "./settings/schema.ts";
import { welcome } from "./welcome.ts";

/** Resolves once everything that the command runs is ready. */
export async function start(command: CommandName, context: Context): Promise<void> {
  if (command !== "start") return welcome(context, [await serve(command, context)]);

  // Before a nats-server is fetched or started. The edges log any warnings.
  checkFiles(context.settings, context.log.child({}, { level: "silent" }));
  const embedded = context.settings["nats-url"] ? undefined : await startEmbedded(context);
  const settings = { ...context.settings, ...embedded?.settings };
  // The folder's lock proves that the last run's processes are dead, so skip their leases.
  if (embedded) {
    await context.lifecycle.until(forgetAllMembers(clusterOptions(settings, context.log)));
  }

  const members = isOneProcess(settings)
    ? [await serve("broker", { ...context, settings })]
    : await startLocalCluster({ ...context, settings }, embedded?.lockFd);
  await welcome(context, members);
}

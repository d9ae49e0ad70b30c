import { Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { StoreAccess } from "@dunlin/nats";
import { Scope, StartupError, systemRuntime } from "@dunlin/runtime";
import { createLogger } from "@dunlin/telemetry";
import { FormatError } from "@dunlin/wire";
import { dataFolderOf, hasStore } from "../../embedded/data-folder.ts";
import { findRunningServer } from "../../embedded/running-server.ts";
import { startEmbedded } from "../../embedded/start-embedded.ts";
import { Lifecycle } from "../../lifecycle.ts";
import { natsOptions } from "../../settings/options.ts";
import type { Settings } from "../../settings/schema.ts";

const CONNECT_MS_MAX = 10_000;

/**
 * Opens the store that `dunlin start` would use with these settings, but runs no broker on it. A
 * reader shares the embedded server of a broker that is running.
 */
export async function withStore<T>(
  settings: Settings,
  role: "reader" | "writer",
  work: (access: StoreAccess) => Promise<T>,
): Promise<T> {
  const folder = settings["nats-url"] ? undefined : dataFolderOf(settings);
  // Opening a mistyped data folder would make a store in it.
  if (role === "reader" && folder !== undefined && !hasStore(folder))
    throw new StartupError(
      `There is no store in ${folder}: name one with --data-dir or --nats-url.`,
    );
  // Whatever goes wrong is thrown, and the embedded server's announcements would be noise.
  const output = new Writable({ write: (_line, _encoding, done) => done() });
  const log = createLogger({ level: "silent", format: "json", output });
  const lifecycle = new Lifecycle(log);
  let outcome: { result: T } | undefined;
  await lifecycle.run(async () => {
    const scope = new Scope(systemRuntime(log));
    const running =
      role === "reader" && folder ? await findRunningServer(folder, scope) : undefined;
    const server =
      folder && (running ?? (await startEmbedded({ settings, lifecycle, log })).settings);
    lifecycle.onStop(() => Promise.resolve(scope.end()));
    const options = natsOptions({ ...settings, ...(server || {}) });
    const late = sleep(CONNECT_MS_MAX, undefined, { ref: false });
    const access = await lifecycle.until(Promise.race([StoreAccess.open(options, scope), late]));
    if (access === undefined) throw new StartupError("NATS is unreachable: check nats-url.");
    const result = access.findJetStream().then(() => work(access));
    outcome = { result: await lifecycle.until(scope.guard(result.catch(explain))) };
    lifecycle.finish();
  });
  if (outcome === undefined) throw new StartupError("Interrupted before the work was done.");
  return outcome.result;
}

function explain(error: unknown): never {
  if (!(error instanceof FormatError)) throw error;
  throw new StartupError(`The store cannot be read: ${error.message}.`);
}

import { Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import { describeSystemError } from "@dunlin/access";
import { Snapshots } from "@dunlin/nats";
import { Scope, StartupError, systemRuntime } from "@dunlin/runtime";
import { createLogger } from "@dunlin/telemetry";
import { dataFolderOf, hasStore } from "../../embedded/data-folder.ts";
import { startEmbedded } from "../../embedded/start-embedded.ts";
import { Lifecycle } from "../../lifecycle.ts";
import { addSettingFlags } from "../../settings/flags.ts";
import { readSettings } from "../../settings/load.ts";
import { natsOptions } from "../../settings/options.ts";
import type { SettingName, Settings } from "../../settings/schema.ts";
import { exitIfOutputFails, print } from "../commands/terminal.ts";
import { backUp, checkBackup, restore } from "./folder.ts";

const CONNECT_MS_MAX = 10_000;

const STORE_SETTINGS: readonly SettingName[] = [
  "data-dir",
  "nats-server",
  "nats-url",
  "nats-token-file",
  "nats-user",
  "nats-password-file",
  "nats-creds",
  "nats-ca",
  "nats-cert",
  "nats-key",
  "nats-domain",
  "store-replicas",
  "config",
];

export function addBackupCommands(program: Command): void {
  add("backup", "Copy the store into a new folder.", async (folder, settings) => {
    // Opening a mistyped data folder would make a store in it.
    if (!settings["nats-url"] && !hasStore(dataFolderOf(settings))) {
      throw new StartupError(
        `There is no store in ${dataFolderOf(settings)}: name one with --data-dir or --nats-url.`,
      );
    }
    await withStore(settings, (snapshots) => backUp(snapshots, folder));
    return `Backed up to ${folder}.`;
  });
  add("restore", "Copy a backup into an empty store.", async (folder, settings) => {
    const manifest = await checkBackup(folder);
    await withStore(settings, (snapshots) => restore(snapshots, folder, manifest));
    return `Restored the store as it was at ${manifest.takenAt}.`;
  });

  function add(
    name: string,
    description: string,
    run: (folder: string, settings: Settings) => Promise<string>,
  ): void {
    const command = program.command(`${name} <folder>`).description(description);
    const flags = addSettingFlags(command, STORE_SETTINGS);
    command.action(async (folder: string) => {
      exitIfOutputFails();
      try {
        await print([await run(folder, readSettings(flags, process.env))]);
      } catch (error) {
        const { syscall, path = folder } = error as NodeJS.ErrnoException;
        if (syscall === undefined) throw error;
        throw new StartupError(`Cannot use ${path}: ${describeSystemError(error)}.`);
      }
    });
  }
}

/** Opens the store that `dunlin start` would use with these settings, but runs no broker on it. */
async function withStore(
  settings: Settings,
  work: (snapshots: Snapshots) => Promise<void>,
): Promise<void> {
  // Whatever goes wrong is thrown, and the embedded server's announcements would be noise.
  const output = new Writable({ write: (_line, _encoding, done) => done() });
  const log = createLogger({ level: "silent", format: "json", output });
  const lifecycle = new Lifecycle(log);
  let isWhole = false;
  await lifecycle.run(async () => {
    const embedded = settings["nats-url"]
      ? undefined
      : await startEmbedded({ settings, lifecycle, log });
    const scope = new Scope(systemRuntime(log));
    lifecycle.onStop(() => Promise.resolve(scope.end()));
    const options = natsOptions({ ...settings, ...embedded?.settings });
    const late = sleep(CONNECT_MS_MAX, undefined, { ref: false });
    const snapshots = await lifecycle.until(Promise.race([Snapshots.open(options, scope), late]));
    if (snapshots === undefined) throw new StartupError("NATS is unreachable: check nats-url.");
    await lifecycle.until(scope.guard(snapshots.findJetStream().then(() => work(snapshots))));
    isWhole = true;
    lifecycle.finish();
  });
  if (!isWhole) throw new StartupError("Interrupted before the copy was whole.");
}

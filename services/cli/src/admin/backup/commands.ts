import { rmSync } from "node:fs";
import { InvalidArgumentError, type Command } from "commander";
import { describeSystemError } from "@dunlin/access";
import { StartupError } from "@dunlin/runtime";
import { exit } from "../../exit.ts";
import { addSettingFlags } from "../../settings/flags.ts";
import { readSettings } from "../../settings/load.ts";
import type { SettingName, Settings } from "../../settings/schema.ts";
import { exitIfOutputFails, print } from "../commands/terminal.ts";
import { backUp, NewBackup } from "./back-up.ts";
import { checkStore } from "./check.ts";
import { checkBackup } from "./manifest.ts";
import type { Report } from "./report.ts";
import { restore } from "./restore.ts";
import { nextFolderIn, removeOldBackups } from "./rotation.ts";
import { withStore } from "./with-store.ts";

/** Apart from a refusal's, so that a script can tell damage from a check that could not be made. */
const DAMAGED_EXIT_CODE = 3;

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
  "config",
];

export function addBackupCommands(program: Command): void {
  const backup = program
    .command("backup <folder>")
    .description("Copy the store into a new folder, whether or not a broker is running.")
    .option("--keep <count>", "make a dated folder in that one, and keep only this many", toCount);
  define(backup, STORE_SETTINGS, (settings, [folder]) =>
    runBackup(settings, folder!, backup.opts<{ keep?: number }>().keep),
  );

  const restoring = program
    .command("restore <folder>")
    .description("Copy a backup into a store that has no data and no broker.")
    .option("--replace", "delete what the store holds first");
  define(
    restoring,
    [...STORE_SETTINGS, "store-replicas", "store-partitions"],
    (settings, [folder]) =>
      runRestore(settings, folder!, restoring.opts<{ replace?: true }>().replace ?? false),
  );

  const store = program.command("store").description("Look for damage, and save what is left.");
  const check = store
    .command("check")
    .description("Read all of the store, and name what is damaged.");
  define(check, STORE_SETTINGS, runCheck);
  const salvage = store
    .command("salvage <folder>")
    .description("Back up all that can be read of a damaged store, and name what is lost.");
  define(salvage, STORE_SETTINGS, async (settings, [folder]) => {
    const report = await save(settings, folder!, true);
    await print([...lossesIn(report), `Saved ${holdingsOf(report)} to ${folder}.`]);
  });
}

function define(
  command: Command,
  shown: readonly SettingName[],
  run: (settings: Settings, args: string[]) => Promise<void>,
): void {
  const flags = addSettingFlags(command, shown);
  command.action(async () => {
    exitIfOutputFails();
    try {
      await run(readSettings(flags, process.env), command.args);
    } catch (error) {
      const { syscall, path = command.args[0] } = error as NodeJS.ErrnoException;
      if (syscall === undefined) throw error;
      throw new StartupError(`Cannot use ${path}: ${describeSystemError(error)}.`);
    }
  });
}

async function runBackup(
  settings: Settings,
  given: string,
  keep: number | undefined,
): Promise<void> {
  const folder = keep === undefined ? given : nextFolderIn(given, new Date());
  const report = await save(settings, folder, false).catch((error: unknown) => {
    if (keep !== undefined) rmSync(folder, { recursive: true, force: true });
    throw error;
  });
  const removed = keep === undefined ? [] : removeOldBackups(given, folder, keep);
  await print([
    ...removed.map((each) => `Removed ${each}.`),
    `It holds ${holdingsOf(report)}.`,
    `Backed up to ${folder}.`,
  ]);
}

function save(
  settings: Settings,
  folder: string,
  mayBeDamaged: boolean,
): Promise<Report | undefined> {
  const backup = new NewBackup(folder);
  const saved = withStore(settings, "reader", (access) => backUp(access, backup, { mayBeDamaged }));
  return saved.catch((error: unknown) => {
    backup.discard();
    throw error;
  });
}

async function runRestore(settings: Settings, folder: string, mayReplace: boolean): Promise<void> {
  const manifest = await checkBackup(folder);
  const partitions = settings["store-partitions"];
  const options = { partitions, mayReplace, isOwnServer: !settings["nats-url"] };
  const report = await withStore(settings, "writer", (access) =>
    restore(access, folder, manifest, options),
  );
  await print([
    ...lossesIn(report),
    `It holds ${holdingsOf(report)}.`,
    `Restored the store as it was at ${manifest.takenAt}.`,
  ]);
}

async function runCheck(settings: Settings): Promise<void> {
  const { findings, holdings, hasLoss } = await withStore(settings, "reader", checkStore);
  if (findings.length === 0) return print([`The store is whole, with ${holdings}.`]);
  const advice = hasLoss
    ? "Restore a backup, or keep the rest with dunlin store salvage."
    : "Nothing is lost, but look at the disks.";
  await print([...findings, `The store is damaged. It still has ${holdings}.`, advice]);
  await exit(DAMAGED_EXIT_CODE);
}

/** A copy also has holes where an owner trimmed ahead of it, which are no news. */
const lossesIn = (report: Report | undefined): string[] => (report?.hasLoss ? report.findings : []);

const holdingsOf = (report: Report | undefined): string =>
  report?.holdings ?? "a store of release 0.1";

function toCount(text: string): number {
  if (/^[1-9]\d{0,5}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a whole number, from 1.");
}

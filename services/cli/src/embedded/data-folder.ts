import { statSync } from "node:fs";
import { mkdir, readdir, stat, statfs } from "node:fs/promises";
import { join, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import { describeSystemError } from "@dunlin/access";
import { StartupError } from "@dunlin/runtime";
import type { Logger } from "@dunlin/telemetry";
import { userFolders } from "../folders.ts";
import type { Settings } from "../settings/schema.ts";
import { tryLock } from "./file-lock.ts";

const leftoversWaitMsMax = 10_000;
/** What nats-server makes in the data folder. */
const storeName = "jetstream";
/** The most that max-store-bytes takes. A network file system may claim exabytes. */
const storeBytesMax = 2 ** 48;

export function dataFolderOf(settings: Settings): string {
  return resolve(settings["data-dir"] ?? userFolders.data);
}

export function hasStore(folder: string): boolean {
  return statSync(join(folder, storeName), { throwIfNoEntry: false })?.isDirectory() ?? false;
}

/**
 * Takes the folder for the life of this process, and returns a lock for its children to inherit.
 * There are two locks so that a running broker, which is refused at once, can be told from the
 * dying children of a killed one, which are waited for.
 */
export async function lockDataFolder(
  folder: string,
  log: Logger,
  signal: AbortSignal,
): Promise<number> {
  const inUse = (by: string): StartupError =>
    new StartupError(
      `The data folder ${folder} is in use by ${by}, or choose another with --data-dir.`,
    );
  try {
    await mkdir(folder, { recursive: true, mode: 0o700 });
    if (tryLock(join(folder, "owner.lock")) === undefined) throw inUse("another Dunlin: stop it");

    const deadlineMs = performance.now() + leftoversWaitMsMax;
    for (let attempt = 0; performance.now() < deadlineMs; attempt++) {
      const fd = tryLock(join(folder, "children.lock"));
      if (fd !== undefined) return fd;
      if (attempt === 0) log.info({ folder }, "waiting for the last run's processes to end");
      await setTimeout(50, undefined, { signal });
    }
    throw inUse("processes of an earlier Dunlin: end those that have children.lock open");
  } catch (cause) {
    if (cause instanceof StartupError) throw cause;
    throw unusableFolder(folder, cause);
  }
}

export function unusableFolder(folder: string, cause: unknown): StartupError {
  return new StartupError(
    `Cannot use the data folder ${folder} (${describeSystemError(cause)}): ` +
      `fix that, or choose another with --data-dir.`,
    { cause },
  );
}

/** Never less than the store holds now, so that a fuller disk does not cost stored messages. */
export async function defaultStoreBytes(folder: string): Promise<number> {
  const { bavail, bsize } = await statfs(folder);
  // Only the store: a volume's lost+found, beside it, is for root alone to read.
  const entries = hasStore(folder)
    ? await readdir(join(folder, storeName), { recursive: true, withFileTypes: true })
    : [];
  let usedBytes = 0;
  for (const entry of entries) {
    if (entry.isFile()) usedBytes += (await stat(join(entry.parentPath, entry.name))).size;
  }
  return Math.min(Math.floor(0.75 * bavail * bsize) + usedBytes, storeBytesMax);
}

// How a command finds the embedded server of a broker that is running on the same data folder.
import { closeSync } from "node:fs";
import { readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { StartupError, type Scope } from "@dunlin/runtime";
import type { Settings } from "../settings/schema.ts";
import { tryLock } from "./file-lock.ts";

type Address = Pick<Settings, "nats-url" | "nats-token">;

const STARTING_MS_MAX = 10_000;
const POLL_MS = 100;

const pathIn = (folder: string): string => join(folder, "nats-address.json");

/** Only the folder's owner can read it. A disk too full for it must not keep the broker from starting. */
export async function leaveAddress(folder: string, address: Address): Promise<void> {
  await writeFile(pathIn(folder), JSON.stringify(address), { mode: 0o600 }).catch(() => {});
}

export function removeAddress(folder: string): Promise<void> {
  return rm(pathIn(folder), { force: true });
}

/** Undefined if nobody has the folder. Otherwise `scope` fails when that server has gone. */
export async function findRunningServer(
  folder: string,
  scope: Scope,
): Promise<Address | undefined> {
  const read = (): Promise<string> => readFile(pathIn(folder), "utf8").catch(() => "");
  for (let waitedMs = 0; isLocked(folder); waitedMs += POLL_MS) {
    const text = await read();
    if (text.endsWith("}")) {
      const watch = async (): Promise<void> => {
        if ((await read()) === text && isLocked(folder)) return;
        scope.fail(new StartupError(`The broker in ${folder} has stopped: run this again.`));
      };
      scope.every(STARTING_MS_MAX / 5, () => scope.spawn(watch()));
      return JSON.parse(text) as Address;
    }
    if (waitedMs >= STARTING_MS_MAX) {
      throw new StartupError(
        `The data folder ${folder} is in use by a Dunlin that cannot be reached: stop it first.`,
      );
    }
    await scope.sleep(POLL_MS);
  }
  return undefined;
}

function isLocked(folder: string): boolean {
  const fd = tryLock(join(folder, "owner.lock"));
  if (fd !== undefined) closeSync(fd);
  return fd === undefined;
}

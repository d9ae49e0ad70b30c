import { randomBytes } from "node:crypto";
import { rm, statfs, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { OwnServer } from "@dunlin/migration";
import { StartupError } from "@dunlin/runtime";
import type { Context } from "../context.ts";
import { findNatsServer } from "../nats-binary/find.ts";
import type { Settings } from "../settings/schema.ts";
import type { Ballast } from "./ballast.ts";
import { dataFolderOf, defaultStoreBytes, lockDataFolder, unusableFolder } from "./data-folder.ts";
import { leaveAddress, removeAddress } from "./running-server.ts";
import { takeBallast } from "./disk-watch.ts";
import { serverConfig } from "./server-config.ts";
import { runServer } from "./server.ts";

export interface Embedded extends OwnServer {
  /** What edges and matchers need in order to use it. */
  readonly settings: Pick<Settings, "nats-url" | "nats-token" | "max-store-bytes">;
  readonly lockFd: number;
}

/** Takes the data folder, and runs a private nats-server on it. */
export async function startEmbedded(context: Context): Promise<Embedded> {
  if (process.platform === "win32") {
    throw new StartupError("Windows cannot run the embedded server: use WSL, or --nats-url.");
  }
  const { settings, lifecycle, log } = context;
  const { signal } = lifecycle;
  const folder = dataFolderOf(settings);
  const lockFd = await lockDataFolder(folder, log, signal);
  await removeAddress(folder); // of a run that was killed
  const binary = await findNatsServer({ log, path: settings["nats-server"], signal });

  // In a private file, since any user can read a command line.
  const token = randomBytes(32).toString("hex");
  const config = join(folder, "nats-server.conf");
  let storeBytes: number;
  let diskFreeBytes: number;
  let ballast: Ballast;
  try {
    ballast = takeBallast(folder);
    await writeFile(config, serverConfig(token, settings["max-packet-size"]), { mode: 0o600 });
    storeBytes = settings["max-store-bytes"] ?? (await defaultStoreBytes(folder));
    const { bavail, bsize } = await statfs(folder);
    diskFreeBytes = bavail * bsize;
  } catch (cause) {
    throw unusableFolder(folder, cause);
  }
  lifecycle.onStop(() => rm(config, { force: true }));

  const port = await runServer({ binary, config, folder, lockFd, ballast }, context);
  const address = { "nats-url": [`nats://127.0.0.1:${port}`], "nats-token": token };
  await leaveAddress(folder, address);
  lifecycle.onStop(() => removeAddress(folder));
  return {
    settings: { ...address, "max-store-bytes": storeBytes },
    lockFd,
    diskFreeBytes,
  };
}

// Where an edge leaves the token that it made, for its owner's commands to find.
import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { userFolders } from "../../folders.ts";
import type { Settings } from "../../settings/schema.ts";

/**
 * The user's own folder serves a command that was not told the broker's data-dir. The data-dir
 * serves a broker that has no home to write to, as under a service manager.
 */
export function tokenFolders(settings: Settings): string[] {
  const parents = [userFolders.data, settings["data-dir"] ?? userFolders.data];
  return [...new Set(parents.map((parent) => resolve(parent, "admin-tokens")))];
}

export function tokenFile(folder: string, host: string, port: number): string {
  return join(folder, `${encodeURIComponent(host)}-${port}`);
}

export async function writeToken(path: string, token: string): Promise<void> {
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  // Always a new file: an old one could have wider permissions, or be a link.
  await rm(path, { force: true });
  await writeFile(path, `${token}\n`, { mode: 0o600, flag: "wx" });
}

/** All that this user can read for a port, whatever the host. A killed edge leaves its own behind. */
export async function readTokens(folders: readonly string[], port: number): Promise<string[]> {
  const tokens: string[] = [];
  for (const folder of folders) {
    for (const name of await readdir(folder).catch(() => [])) {
      if (!name.endsWith(`-${port}`)) continue;
      const text = await readFile(join(folder, name), "utf8").catch(() => "");
      if (text.trim() !== "") tokens.push(text.trim());
    }
  }
  return tokens;
}

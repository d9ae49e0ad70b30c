// The admin API passes by every password and rule. Where there are any and the operator has set no
// admin-token, each edge makes a token of its own, which is worth nothing once that process ends.
import { randomBytes } from "node:crypto";
import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { describeSystemError } from "@dunlin/access";
import type { Context } from "../../context.ts";
import { userFolders } from "../../folders.ts";
import type { Settings } from "../../settings/schema.ts";
import { hasAuthentication } from "../../settings/security-options.ts";

/** Each limits clients or operators, and is no authentication of clients. */
const RESTRICTIONS = [
  "acl-file",
  "policy-dir",
  "tenants-file",
  "tls-client-ca",
  "operators-file",
] as const;

export function needsOwnToken(settings: Settings): boolean {
  if (settings["admin-token"] !== undefined) return false;
  return hasAuthentication(settings) || RESTRICTIONS.some((name) => settings[name] !== undefined);
}

export function makeToken(): string {
  return randomBytes(32).toString("hex");
}

/** Until the process stops. If no folder takes it, clients are served and the API stays locked. */
export async function keepToken(token: string, port: number, context: Context): Promise<void> {
  const { settings, lifecycle, log } = context;
  const files: string[] = [];
  const problems: string[] = [];
  for (const folder of tokenFolders(settings)) {
    const path = join(folder, `${encodeURIComponent(settings.host)}-${port}`);
    try {
      await writeToken(path, token);
      files.push(path);
      lifecycle.onStop(() => rm(path, { force: true }));
    } catch (error) {
      problems.push(`${path}: ${describeSystemError(error)}`);
    }
  }
  if (files.length > 0) log.info({ files }, "the admin API needs the token in these files");
  else log.warn({ problems }, "nobody can use the admin API: set admin-token, or a data-dir");
}

/**
 * Where an edge leaves the token that it made, for its owner's commands to find.
 * The user's own folder serves a command that was not told the broker's data-dir. The data-dir
 * serves a broker that has no home to write to, as under a service manager.
 */
export function tokenFolders(settings: Settings): string[] {
  const parents = [userFolders.data, settings["data-dir"] ?? userFolders.data];
  return [...new Set(parents.map((parent) => resolve(parent, "admin-tokens")))];
}

async function writeToken(path: string, token: string): Promise<void> {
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

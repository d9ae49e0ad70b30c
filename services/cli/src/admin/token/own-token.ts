// The admin API passes by every password and rule. Where there are any and the operator has set no
// admin-token, each edge makes a token of its own, which is worth nothing once that process ends.
import { randomBytes } from "node:crypto";
import { rm } from "node:fs/promises";
import { describeSystemError } from "@dunlin/access";
import type { Context } from "../../context.ts";
import type { Settings } from "../../settings/schema.ts";
import { hasAuthentication } from "../../settings/security-options.ts";
import { tokenFile, tokenFolders, writeToken } from "./files.ts";

/** Each limits clients without having to name them. */
const RESTRICTIONS = ["acl-file", "policy-dir", "tenants-file", "tls-client-ca"] as const;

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
    const path = tokenFile(folder, settings.host, port);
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

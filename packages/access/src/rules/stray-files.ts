import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { readBytes } from "../files/text-file.ts";

export const ATTACHMENTS = "attachments.yaml";
export const POLICY_EXTENSION = /\.json$/i;

const MISNAMED_ATTACHMENTS = /^at+a?t?che?ments?(\.(ya?ml|txt))*$/i;
const BACKUP = /^#(.+)#$|^(.+?)(?:~|\.(?:bak|backup|old|orig|save|tmp))$/;
const POLICY_TEXT = /\b(Effect|policyDocument)\\?["'”]?\s*:/;
/** AWS allows a policy 2,048 characters. */
const POLICY_BYTES_MAX = 2 ** 20;
const DEPTH_MAX = 4;

/** Dotted names are Kubernetes' and editors' own. */
export function isRead(name: string): boolean {
  return name === ATTACHMENTS || (POLICY_EXTENSION.test(name) && !name.startsWith("."));
}

/**
 * A file in a policy folder that is meant to be read, and by its name or place would not be. Any
 * other may stay there: notes, an editor's backups, or the rest of a mounted Secret.
 */
export function findStray(
  folder: string,
  names: readonly string[],
): { path: string; advice: string } | undefined {
  const read = new Set(names.filter(isRead));
  for (const name of names) {
    const [, autosaved, backedUp] = BACKUP.exec(name) ?? [];
    if (read.has(name) || read.has(autosaved ?? backedUp ?? "")) continue;
    if (MISNAMED_ATTACHMENTS.test(name)) {
      return { path: join(folder, name), advice: `only ${ATTACHMENTS} attaches policies` };
    }
    const path = findPolicy(folder, name, 0);
    if (path) return { path, advice: `a policy must be NAME.json, directly in ${folder}` };
  }
  return undefined;
}

function findPolicy(folder: string, name: string, depth: number): string | undefined {
  if (name.startsWith(".") || /\.md$/i.test(name) || depth > DEPTH_MAX) return undefined;
  const path = join(folder, name);
  const isNamedAsPolicy = /\.json\b/i.test(name);
  try {
    const stats = statSync(path);
    if (stats.isFile()) {
      const text = readBytes(path, POLICY_BYTES_MAX).toString();
      return POLICY_TEXT.test(text) || (depth === 0 && isNamedAsPolicy) ? path : undefined;
    }
    for (const inner of stats.isDirectory() ? readdirSync(path) : []) {
      const found = findPolicy(path, inner, depth + 1);
      if (found) return found;
    }
    return undefined;
  } catch {
    // It is too large or closed to us, as lost+found is, so only its name can tell.
    return isNamedAsPolicy ? path : undefined;
  }
}

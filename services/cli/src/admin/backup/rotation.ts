// A folder of backups, each in a folder that is named for its time.
import { existsSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { MANIFEST } from "./manifest.ts";

/** Only folders with such a name are ever removed. */
const NAME = /^\d{4}-\d\d-\d\dT\d{6}\.\d{3}Z$/;

export function nextFolderIn(parent: string, now: Date): string {
  mkdirSync(parent, { recursive: true, mode: 0o700 });
  return join(parent, now.toISOString().replaceAll(":", ""));
}

/** Call once `newest` is whole. Also removes what backups that were killed before it left behind. */
export function removeOldBackups(parent: string, newest: string, keep: number): string[] {
  const earlier = readdirSync(parent)
    .filter((name) => NAME.test(name))
    .map((name) => join(parent, name))
    .filter((folder) => folder < newest)
    .sort()
    .reverse();
  const kept = earlier.filter((folder) => existsSync(join(folder, MANIFEST))).slice(0, keep - 1);
  const removed = earlier.filter((folder) => !kept.includes(folder));
  for (const folder of removed) {
    rmSync(join(folder, MANIFEST), { force: true }); // first, so that half a backup never counts as one
    rmSync(folder, { recursive: true });
  }
  return removed;
}

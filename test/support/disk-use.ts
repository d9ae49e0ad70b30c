import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";

/** What the files under a folder take of the disk. They may come and go meanwhile. */
export function diskBytesOf(path: string): number {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats?.isDirectory()) return (stats?.blocks ?? 0) * 512;
  try {
    return readdirSync(path).reduce((sum, name) => sum + diskBytesOf(join(path, name)), 0);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return 0;
    throw error;
  }
}

import { open, realpath, rename, rm, stat, type FileHandle } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { describeSystemError } from "@dunlin/access";
import { StartupError } from "@dunlin/runtime";

const waitMsMax = 5000;
const retryMs = 20;

/**
 * Replaces a file in one step, so that a running broker never reads half of it, and keeps its
 * owner, its mode and any symlink to it. A new file is private. The draft is also a lock, held
 * while `makeText` runs, so that two commands at once do not lose one another's change.
 * `write-file-atomic` has no such lock: of ten changes made with it at once, three were lost. It
 * also goes on, without a word, when it may not keep the owner.
 */
export async function rewrite(path: string, makeText: () => string): Promise<void> {
  const target = await realpath(path).catch(() => path);
  const draftPath = `${target}.draft`;
  try {
    const existing = await stat(target).catch(() => undefined);
    if (existing?.isFile() === false) throw new Error("it is not a file");
    const draft = await createAlone(draftPath);
    try {
      await draft.writeFile(makeText());
      const old = await stat(target).catch(() => undefined);
      if (old) await draft.chown(old.uid, old.gid).then(() => draft.chmod(old.mode));
      await draft.sync();
      await rename(draftPath, target);
    } catch (error) {
      await rm(draftPath);
      throw error;
    } finally {
      await draft.close();
    }
  } catch (cause) {
    if (cause instanceof StartupError) throw cause;
    throw new StartupError(`Cannot write ${path}: ${describeSystemError(cause)}.`, { cause });
  }
}

async function createAlone(path: string): Promise<FileHandle> {
  for (let waitedMs = 0; waitedMs < waitMsMax; waitedMs += retryMs) {
    try {
      return await open(path, "wx", 0o600);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
      await sleep(retryMs);
    }
  }
  throw new StartupError(`${path} is in the way: delete it, unless another change is under way.`);
}

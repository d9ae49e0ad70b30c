import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { awaitsMigration } from "@dunlin/migration";
import type { StoreAccess } from "@dunlin/nats";
import { StartupError } from "@dunlin/runtime";
import { copyLive, type StreamCopy, type Tail } from "@dunlin/store";
import { bytesOf, findLiveStore, type LiveStore } from "./live-store.ts";
import { fileOf, streamsOf, writeManifest, type Manifest } from "./manifest.ts";
import { saveOldFormat } from "./old-format.ts";
import { Progress } from "./progress.ts";
import { openBackup, RecordFileWriter } from "./record-file.ts";
import { checkRegistry, registryIn, saveRegistry } from "./registry.ts";
import { reportOn, type Report } from "./report.ts";

/** A copy that has grown this far past the store's size is slower than the store's writers. */
const GROWTH_FACTOR_MAX = 4;
const GROWTH_BYTES_MAX = 4 * 1024 ** 3;

const NO_TAIL: Tail = {
  hasMore: () => Promise.resolve(false),
  pull: () => Promise.resolve({ entries: [], isAtHead: true }),
};

/** A folder that is emptied again unless its backup is finished. */
export class NewBackup {
  private isBegun = false;

  constructor(readonly folder: string) {}

  begin(): void {
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    if (readdirSync(this.folder).length > 0)
      throw new StartupError(`${this.folder} is not empty: choose a new folder.`);
    this.isBegun = true;
  }

  discard(): void {
    if (!this.isBegun) return;
    for (const name of readdirSync(this.folder)) {
      if (/\.(records|tar\.s2)$|^backup\.json$/.test(name)) rmSync(join(this.folder, name));
    }
  }
}

/** Resolves with what it holds, which is undefined for a store of release 0.1. */
export async function backUp(
  access: StoreAccess,
  backup: NewBackup,
  { mayBeDamaged }: { mayBeDamaged: boolean },
): Promise<Report | undefined> {
  const { folder } = backup;
  if (await awaitsMigration(access.catalog)) {
    backup.begin();
    return void writeManifest(folder, await saveOldFormat(access, folder));
  }
  const store = await findLiveStore(access);
  backup.begin();
  const manifest = await copy(access, store, folder);
  Object.assign(manifest.streams, await saveRegistry(access, folder));
  // Read back as a restore will, so that a backup which ends well is known to be whole.
  const report = await reportOn(openBackup(folder, manifest.ends), "Verifying");
  await checkRegistry(registryIn(folder, manifest), report);
  if (report.hasLoss && !mayBeDamaged) {
    throw new StartupError(
      "The store is damaged, so no backup was kept: dunlin store check says how, and dunlin store salvage saves the rest.",
    );
  }
  access.scope.signal.throwIfAborted(); // an interrupted backup has been discarded
  writeManifest(folder, manifest);
  return report;
}

async function copy(access: StoreAccess, store: LiveStore, folder: string): Promise<Manifest> {
  const totalBytes = await bytesOf(store);
  const progress = new Progress("Copying", totalBytes);
  let leftBytes = totalBytes * GROWTH_FACTOR_MAX + GROWTH_BYTES_MAX;
  const copies = streamsOf(store.journals.length).map((names) => {
    const file = new RecordFileWriter(fileOf(folder, names.name));
    const tail = store.missing.includes(names.name) ? undefined : access.tail(names);
    const write: StreamCopy["write"] = (entries) => {
      const before = file.bytes;
      file.write(entries);
      progress.add(file.bytes - before);
      if ((leftBytes -= file.bytes - before) < 0)
        throw new StartupError(
          "The store is written faster than it is copied: run the backup nearer to NATS.",
        );
    };
    return { name: names.name, file, tail: tail ?? NO_TAIL, write, close: () => tail?.close() };
  });
  const [retained, ...journals] = copies;
  const pauseWrites = (ms: number): void => access.pauseWrites(ms);
  await copyLive({ scope: access.scope, retained: retained!, journals, pauseWrites }).finally(() =>
    copies.forEach(({ close }) => close()),
  );
  const takenAt = new Date().toISOString();
  const streams = Object.fromEntries(
    copies.map(({ name, file }) => [name, { sha256: file.finish() }]),
  );
  progress.end();
  return { format: 3, takenAt, ends: [...store.ends], streams };
}

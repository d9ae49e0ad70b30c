import { hasMembers, OLD_STREAMS, resetRoster, RestoreMark } from "@dunlin/migration";
import type { StoreAccess } from "@dunlin/nats";
import { StartupError } from "@dunlin/runtime";
import { inspect, Journal, PartitionState, Rebuild, StoreRefusal, type Log } from "@dunlin/store";
import { journalStream, REGISTRY, streams, type StreamName } from "@dunlin/wire";
import { bytesOf } from "./live-store.ts";
import type { Manifest, OldManifest } from "./manifest.ts";
import { checkNatsReads, loadOldFormat } from "./old-format.ts";
import { Progress } from "./progress.ts";
import { openBackup } from "./record-file.ts";
import { registryIn, restoreRegistry } from "./registry.ts";
import { Report } from "./report.ts";

export interface RestoreOptions {
  /** By default, as many as the backup has. */
  readonly partitions: number | undefined;
  readonly mayReplace: boolean;
  /** Whether we hold its data folder, so that whoever the roster lists is dead. */
  readonly isOwnServer: boolean;
}

/** Resolves with what the store now holds, which is undefined for a backup of release 0.1. */
export async function restore(
  access: StoreAccess,
  folder: string,
  manifest: Manifest | OldManifest,
  options: RestoreOptions,
): Promise<Report | undefined> {
  if (manifest.format === 1) checkNatsReads(access.snapshots, manifest);
  const members = await access.members();
  const mark = new RestoreMark(members);
  const isRepeat = await mark.isSet();
  const journals = await access.journalNames();
  const used = await findUsed(access, [
    streams.retained,
    streams.groups,
    REGISTRY,
    ...OLD_STREAMS,
    ...journals,
  ]);
  if (used.length > 0 && !isRepeat && !options.mayReplace) {
    throw new StartupError(
      "This store already has data: restore into a new one, or add --replace to delete that.",
    );
  }
  if (!options.isOwnServer && (await hasMembers(members)))
    throw new StartupError("Edges or matchers are using this store: stop them first.");

  await resetRoster(members, { shutsOutOldRelease: manifest.format > 1 });
  await mark.set(true);
  const partitions =
    options.partitions ?? (manifest.format === 1 ? undefined : manifest.ends.length);
  // A stream that an unfinished restore used is kept, since its max_bytes may have been raised since.
  const isKept = isRepeat && manifest.format > 1 && journals.length === partitions;
  if (isKept) for (const names of used) await empty(access.stream(names));
  const misfits = journals.length === partitions ? [] : journals;
  for (const names of [...(isKept ? [] : used), ...misfits.toReversed(), ...OLD_STREAMS])
    await access.catalog.remove(names);

  if (manifest.format === 1) await loadOldFormat(access.snapshots, folder, manifest);
  // The migration of a store of release 0.1 keeps the journals that it finds.
  if (partitions !== undefined) await access.provision(partitions);
  const report =
    manifest.format === 1 ? undefined : await rebuild(access, folder, manifest, partitions!);
  await mark.set(false);
  return report;
}

async function findUsed({ catalog }: StoreAccess, all: StreamName[]): Promise<StreamName[]> {
  const found = await Promise.all(all.map((names) => catalog.find(names)));
  return all.filter((_, at) => found[at]?.lastRevision);
}

async function empty(log: Log): Promise<void> {
  await log.trim((await log.usage()).lastRevision + 1);
}

async function rebuild(
  access: StoreAccess,
  folder: string,
  manifest: Manifest,
  length: number,
): Promise<Report> {
  const backup = openBackup(folder, manifest.ends);
  const [report, progress] = [new Report(), new Progress("Restoring", await bytesOf(backup))];
  const write = async (): Promise<void> => {
    const journals = await Promise.all(Array.from({ length }, (_, at) => beginJournal(access, at)));
    const retained = access.stream(streams.retained);
    const target = new Rebuild(backup, { journals, retained, onBytes: progress.add });
    for await (const inspection of inspect(backup, () => {})) {
      report.add(inspection);
      await target.add(inspection);
    }
    await target.finish();
  };
  await write().catch((error: unknown) => {
    throw error instanceof StoreRefusal ? noRoom() : error;
  });
  progress.end();
  await restoreRegistry(access, registryIn(folder, manifest), report);
  return report;
}

async function beginJournal(access: StoreAccess, partition: number): Promise<Journal> {
  const { scope, payloadBytesMax } = access;
  const log = access.stream(journalStream(partition));
  const onFailure = (error: unknown): void =>
    scope.fail(error instanceof StoreRefusal ? noRoom() : (error as Error));
  const lastSequence = (await log.usage()).lastRevision;
  const journal = new Journal(
    { scope, log, payloadBytesMax, onFailure },
    { state: new PartitionState(), lastSequence, tailBytes: 0 },
  );
  if (!(await journal.fence()))
    throw new StartupError("Something else is writing to this store: stop it.");
  return journal;
}

function noRoom(): StartupError {
  return new StartupError(
    "NATS has no room for this backup: free some storage, or raise its limits or the streams' max_bytes, and run the restore again.",
  );
}

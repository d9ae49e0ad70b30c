// The backups of release 0.1, which a store that is not migrated yet gets from this release too.
import { createHash } from "node:crypto";
import { closeSync, createReadStream, fsyncSync, openSync, writeFileSync } from "node:fs";
import { OLD_STREAMS } from "@dunlin/migration";
import { isNatsNewEnough, type Snapshots, type StoreAccess } from "@dunlin/nats";
import { StartupError } from "@dunlin/runtime";
import { fileOf, OLD_FORMAT_STREAMS, type OldManifest } from "./manifest.ts";

export async function saveOldFormat(store: StoreAccess, folder: string): Promise<OldManifest> {
  const { snapshots, catalog } = store;
  const names = OLD_FORMAT_STREAMS.map(({ name }) => name);
  for (const name of names) {
    if ((await catalog.info(name)) === undefined)
      throw new StartupError(`The store lacks ${name}, so it cannot be backed up.`);
  }
  const fingerprints = (): Promise<(string | undefined)[]> =>
    Promise.all(names.map((stream) => snapshots.fingerprint(stream)));
  const before = await fingerprints();
  const { natsVersion } = snapshots;
  const takenAt = new Date().toISOString();
  const manifest: OldManifest = { format: 1, takenAt, natsVersion, streams: {} };
  for (const [at, stream] of names.entries()) {
    const saved = await saveStream(snapshots, stream, fileOf(folder, stream, 1));
    manifest.streams[stream] = { ...saved, fingerprint: before[at] };
  }
  // The streams refer to each other, so they must all be of one moment.
  if (String(await fingerprints()) !== String(before)) {
    throw new StartupError(
      "The store of release 0.1 changed during the backup: stop its edges and matchers first.",
    );
  }
  return manifest;
}

/** 2.10 cannot read the snapshots of 2.15, and says only "unexpected EOF". */
export function checkNatsReads({ natsVersion }: Snapshots, manifest: OldManifest): void {
  const needed = manifest.natsVersion.split(".", 2).join(".");
  if (isNatsNewEnough(natsVersion, needed)) return;
  throw new StartupError(
    `This backup needs NATS ${needed} or newer, not ${natsVersion}: choose one with --nats-server or --nats-url.`,
  );
}

export async function loadOldFormat(
  snapshots: Snapshots,
  folder: string,
  manifest: OldManifest,
): Promise<void> {
  for (const names of OLD_FORMAT_STREAMS) {
    const [stream, saved] = [names.name, manifest.streams[names.name]!];
    const bytes = createReadStream(fileOf(folder, stream, 1));
    await snapshots.load(names, saved, bytes, !OLD_STREAMS.includes(names));
    if ((await snapshots.fingerprint(stream)) !== saved.fingerprint) {
      throw new StartupError(
        `NATS restored ${stream} differently from the backup: do not use this store.`,
      );
    }
  }
}

async function saveStream(
  snapshots: Snapshots,
  stream: string,
  path: string,
): Promise<OldManifest["streams"][string]> {
  const hash = createHash("sha256");
  const file = openSync(path, "wx", 0o600);
  try {
    const { config, state } = await snapshots.save(stream, (chunk) => {
      hash.update(chunk);
      writeFileSync(file, chunk);
    });
    fsyncSync(file);
    return { sha256: hash.digest("hex"), config: { ...config }, state: { ...state } };
  } finally {
    closeSync(file);
  }
}

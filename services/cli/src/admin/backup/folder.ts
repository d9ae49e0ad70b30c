// A backup is a folder: a snapshot for each stream, and a manifest, which is written last.
import { deepStrictEqual } from "node:assert";
import { createHash } from "node:crypto";
import {
  closeSync,
  createReadStream,
  fsyncSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { decodeText } from "@dunlin/access";
import { awaitsMigration, hasMembers, OLD_STREAMS, shutOutOldRelease } from "@dunlin/migration";
import { isNatsNewEnough, type Snapshots } from "@dunlin/nats";
import { StartupError } from "@dunlin/runtime";
import { journalStream, streams, type StreamName } from "@dunlin/wire";

const MANIFEST = "backup.json";
/** Not the members: a restored store belongs to a new cluster. */
const BUCKETS = [streams.retained, streams.groups];

const savedSchema = z.object({
  sha256: z.string(),
  fingerprint: z.string().optional(),
  config: z.looseObject({}),
  state: z.looseObject({}),
});

const manifestSchema = z.object({
  format: z.literal([1, 2]),
  takenAt: z.string(),
  natsVersion: z.string(),
  streams: z.record(z.string(), savedSchema),
});

type Saved = z.infer<typeof savedSchema>;
export type Manifest = z.infer<typeof manifestSchema>;

const fileOf = (folder: string, stream: string): string => join(folder, `${stream}.tar.s2`);

export async function backUp(snapshots: Snapshots, folder: string): Promise<void> {
  // A store that is not migrated yet gets the backup that 0.1 would make, so either can restore it.
  const format = (await awaitsMigration(snapshots.catalog)) ? 1 : 2;
  const all = streamsOf(format, (await snapshots.journals()).length);
  const found = await Promise.all(all.map((stream) => snapshots.catalog.find(stream)));
  if (!found.some(Boolean)) throw new StartupError("There is no Dunlin store here to back up.");
  const names = all.map(({ name }) => name);
  const lacking = names[found.indexOf(undefined)];
  if (lacking) throw new StartupError(`The store lacks ${lacking}, so it cannot be backed up.`);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  if (readdirSync(folder).length > 0)
    throw new StartupError(`${folder} is not empty: choose a new folder.`);

  const fingerprints = (): Promise<(string | undefined)[]> =>
    Promise.all(names.map((stream) => snapshots.fingerprint(stream)));
  const before = await fingerprints();
  const manifest: Manifest = {
    format,
    takenAt: new Date().toISOString(),
    natsVersion: snapshots.natsVersion,
    streams: {},
  };
  try {
    for (const [at, stream] of names.entries()) {
      const saved = await saveStream(snapshots, stream, fileOf(folder, stream));
      manifest.streams[stream] = { ...saved, fingerprint: before[at] };
    }
    // The streams refer to each other, so they must all be of one moment.
    if (String(await fingerprints()) !== String(before)) {
      throw new StartupError(
        "The store changed during the backup: stop the edges and matchers first.",
      );
    }
  } catch (error) {
    for (const stream of names) rmSync(fileOf(folder, stream), { force: true });
    throw error;
  }
  const text = JSON.stringify(manifest, null, 2);
  writeFileSync(join(folder, MANIFEST), text, { flag: "wx", mode: 0o600, flush: true });
}

/** Reads every file, so that damage is found before anything is restored. */
export async function checkBackup(folder: string): Promise<Manifest> {
  const manifest = readManifest(join(folder, MANIFEST));
  for (const [stream, { sha256 }] of Object.entries(manifest.streams)) {
    const hash = createHash("sha256");
    for await (const chunk of createReadStream(fileOf(folder, stream)))
      hash.update(chunk as Buffer);
    if (hash.digest("hex") !== sha256)
      throw new StartupError(`${fileOf(folder, stream)} is damaged.`);
  }
  return manifest;
}

export async function restore(
  snapshots: Snapshots,
  folder: string,
  manifest: Manifest,
): Promise<void> {
  // 2.10 cannot read the snapshots of 2.15, and says only "unexpected EOF".
  const needed = manifest.natsVersion.split(".", 2).join(".");
  if (!isNatsNewEnough(snapshots.natsVersion, needed)) {
    throw new StartupError(
      `This backup needs NATS ${needed} or newer, not ${snapshots.natsVersion}: choose one with --nats-server or --nats-url.`,
    );
  }
  const wanted = streamsIn(manifest);
  const kept = new Set<string>();
  for (const { name } of [...wanted, ...OLD_STREAMS, ...(await snapshots.journals())]) {
    const present = await snapshots.fingerprint(name);
    if (present === undefined) continue;
    // One that is the same as the backup's was left by a restore that was cut short.
    if (present !== manifest.streams[name]?.fingerprint)
      throw new StartupError("This store already has data: restore into a new one.");
    kept.add(name);
  }
  const members = await snapshots.members();
  if (await hasMembers(members)) {
    throw new StartupError("Edges or matchers are using this store: stop them first.");
  }
  if (manifest.format > 1) await shutOutOldRelease(members);
  for (const names of wanted.filter(({ name }) => !kept.has(name))) {
    const [stream, saved] = [names.name, manifest.streams[names.name]!];
    const bytes = createReadStream(fileOf(folder, stream));
    await snapshots.load(names, saved, bytes, !OLD_STREAMS.includes(names));
    if ((await snapshots.fingerprint(stream)) !== saved.fingerprint) {
      throw new StartupError(
        `NATS restored ${stream} differently from the backup: do not use this store.`,
      );
    }
  }
}

function streamsOf(format: Manifest["format"], journalCount: number): StreamName[] {
  if (format === 1) return [...BUCKETS, ...OLD_STREAMS];
  const length = Math.max(journalCount, 1);
  return [...BUCKETS, ...Array.from({ length }, (_, partition) => journalStream(partition))];
}

function streamsIn({ format, streams: saved }: Manifest): StreamName[] {
  return streamsOf(format, Object.keys(saved).length - BUCKETS.length);
}

function readManifest(path: string): Manifest {
  const text = decodeText(readFileSync(path));
  try {
    const manifest = manifestSchema.parse(JSON.parse(text));
    const expected = streamsIn(manifest).map(({ name }) => name);
    deepStrictEqual(Object.keys(manifest.streams).sort(), expected.sort());
    return manifest;
  } catch (cause) {
    throw new StartupError(`${path} is damaged, or from a newer release.`, { cause });
  }
}

async function saveStream(snapshots: Snapshots, stream: string, path: string): Promise<Saved> {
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

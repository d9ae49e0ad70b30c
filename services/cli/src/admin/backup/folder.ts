// A backup is a folder: a snapshot for each stream, and a manifest, which is written last.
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
import { isNatsNewEnough, STORE_STREAMS, type Snapshots } from "@dunlin/nats";
import { StartupError } from "@dunlin/runtime";

const MANIFEST = "backup.json";

const savedSchema = z.object({
  sha256: z.string(),
  fingerprint: z.string().optional(),
  config: z.looseObject({}),
  state: z.looseObject({}),
});

const manifestSchema = z.object({
  format: z.literal(1),
  takenAt: z.string(),
  natsVersion: z.string(),
  streams: z.record(z.enum(STORE_STREAMS), savedSchema),
});

type Saved = z.infer<typeof savedSchema>;
export type Manifest = z.infer<typeof manifestSchema>;

const fileOf = (folder: string, stream: string): string => join(folder, `${stream}.tar.s2`);

export async function backUp(snapshots: Snapshots, folder: string): Promise<void> {
  const exist = await Promise.all(STORE_STREAMS.map((stream) => snapshots.exists(stream)));
  if (exist.includes(false)) throw new StartupError("There is no Dunlin store here to back up.");
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  if (readdirSync(folder).length > 0)
    throw new StartupError(`${folder} is not empty: choose a new folder.`);

  const fingerprints = (): Promise<(string | undefined)[]> =>
    Promise.all(STORE_STREAMS.map((stream) => snapshots.fingerprint(stream)));
  const before = await fingerprints();
  const manifest: Manifest = {
    format: 1,
    takenAt: new Date().toISOString(),
    natsVersion: snapshots.natsVersion,
    streams: {},
  };
  try {
    for (const [at, stream] of STORE_STREAMS.entries()) {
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
    for (const stream of STORE_STREAMS) rmSync(fileOf(folder, stream), { force: true });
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
  const missing = [];
  for (const [stream, saved] of Object.entries(manifest.streams)) {
    const present = await snapshots.fingerprint(stream);
    // One that is the same as the backup's was left by a restore that was cut short.
    if (present === undefined) missing.push({ stream, saved });
    else if (present !== saved.fingerprint) {
      throw new StartupError("This store already has data: restore into a new one.");
    }
  }
  if (await snapshots.hasMembers()) {
    throw new StartupError("Edges or matchers are using this store: stop them first.");
  }
  for (const { stream, saved } of missing) {
    await snapshots.load(stream, saved, createReadStream(fileOf(folder, stream)));
    if ((await snapshots.fingerprint(stream)) !== saved.fingerprint) {
      throw new StartupError(
        `NATS restored ${stream} differently from the backup: do not use this store.`,
      );
    }
  }
}

function readManifest(path: string): Manifest {
  const text = decodeText(readFileSync(path));
  try {
    return manifestSchema.parse(JSON.parse(text));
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

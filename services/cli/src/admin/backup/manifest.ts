// A backup is a folder: a file for each stream, and a manifest, which is written last.
import { deepStrictEqual } from "node:assert";
import { createHash } from "node:crypto";
import {
  closeSync,
  createReadStream,
  fsyncSync,
  openSync,
  readFileSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { decodeText } from "@dunlin/access";
import { OLD_STREAMS } from "@dunlin/migration";
import { StartupError } from "@dunlin/runtime";
import { journalStream, PARTITIONS_MAX, REGISTRY, streams, type StreamName } from "@dunlin/wire";

export const MANIFEST = "backup.json";

/** Release 0.1's, of JetStream's own snapshots. */
const oldSchema = z.object({
  format: z.literal(1),
  takenAt: z.string(),
  natsVersion: z.string(),
  streams: z.record(
    z.string(),
    z.object({
      sha256: z.string(),
      fingerprint: z.string().optional(),
      config: z.looseObject({}),
      state: z.looseObject({}),
    }),
  ),
});

const currentSchema = z.object({
  format: z.literal(3),
  takenAt: z.string(),
  /** For each journal, a sequence that it was known to have reached. */
  ends: z.array(z.int().min(0)).min(1).max(PARTITIONS_MAX),
  streams: z.record(z.string(), z.object({ sha256: z.string() })),
});

const manifestSchema = z.discriminatedUnion("format", [oldSchema, currentSchema]);

export type OldManifest = z.infer<typeof oldSchema>;
export type Manifest = z.infer<typeof currentSchema>;

/** Never the members: a restored store belongs to a new cluster. */
export const OLD_FORMAT_STREAMS = [streams.retained, streams.groups, ...OLD_STREAMS];

/** The groups bucket only repeats what the journals hold, so their owners fill it again. */
export function streamsOf(partitionCount: number): StreamName[] {
  return [
    streams.retained,
    ...Array.from({ length: partitionCount }, (_, at) => journalStream(at)),
  ];
}

export function fileOf(folder: string, stream: string, format: 1 | 3 = 3): string {
  return join(folder, `${stream}.${format === 1 ? "tar.s2" : "records"}`);
}

export function writeManifest(folder: string, manifest: Manifest | OldManifest): void {
  const text = JSON.stringify(manifest, null, 2);
  writeFileSync(join(folder, MANIFEST), text, { flag: "wx", mode: 0o600, flush: true });
  // The files' names are on disk only once their folder is.
  const handle = openSync(folder, "r");
  fsyncSync(handle);
  closeSync(handle);
}

/** Reads every file, so that damage is found before anything is restored. */
export async function checkBackup(folder: string): Promise<Manifest | OldManifest> {
  const manifest = readManifest(join(folder, MANIFEST));
  for (const [stream, { sha256 }] of Object.entries<{ sha256: string }>(manifest.streams)) {
    const [hash, path] = [createHash("sha256"), fileOf(folder, stream, manifest.format)];
    for await (const chunk of createReadStream(path)) hash.update(chunk as Buffer);
    if (hash.digest("hex") !== sha256) throw new StartupError(`${path} is damaged.`);
  }
  return manifest;
}

function readManifest(path: string): Manifest | OldManifest {
  const text = decodeText(readFileSync(path));
  try {
    const manifest = manifestSchema.parse(JSON.parse(text));
    const expected =
      manifest.format === 1 ? [...OLD_FORMAT_STREAMS] : streamsOf(manifest.ends.length);
    if (manifest.format > 1 && REGISTRY.name in manifest.streams) expected.push(REGISTRY);
    deepStrictEqual(Object.keys(manifest.streams).sort(), expected.map(({ name }) => name).sort());
    return manifest;
  } catch (cause) {
    throw new StartupError(`${path} is damaged, or from a newer release.`, { cause });
  }
}

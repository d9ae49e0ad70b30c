import { mkdir, mkdtemp, rename, rm } from "node:fs/promises";
import { delimiter, dirname, isAbsolute, join, resolve } from "node:path";
import { isNatsNewEnough, NATS_VERSION_MIN } from "@dunlin/nats";
import { StartupError } from "@dunlin/runtime";
import type { Logger } from "@dunlin/telemetry";
import { userFolders } from "../folders.ts";
import { runProgram } from "../run-program.ts";
import { debianSource } from "./debian.ts";
import { releaseSource, releasesUrl } from "./release.ts";
import type { Source } from "./source.ts";

export interface FindOptions {
  readonly log: Logger;
  /** Use this binary or fail. */
  readonly path?: string;
  /** Such as "2.15". By default, the oldest that Dunlin supports. */
  readonly versionMin?: string;
  /** Abandons a download. */
  readonly signal?: AbortSignal;
}

/** Where to look, in order. */
export interface Places {
  readonly searchPath: string;
  readonly cacheFolder: string;
  source(versionMin: string): Promise<Source>;
}

/** The path of a new enough nats-server: the one given, on PATH, cached, or else fetched. */
export function findNatsServer(options: FindOptions): Promise<string> {
  return findIn(options, {
    searchPath: process.env.PATH ?? "",
    cacheFolder: userFolders.cache,
    source: async (versionMin) => (await debianSource(versionMin)) ?? releaseSource(releasesUrl),
  });
}

export async function findIn(options: FindOptions, places: Places): Promise<string> {
  const { log, path, versionMin = NATS_VERSION_MIN } = options;
  if (path !== undefined) return checkGiven(resolve(path), versionMin);

  // One for each minimum, so that asking once for a newer server does not change the usual one.
  const cached = join(places.cacheFolder, `nats-${versionMin}-or-newer`, "nats-server");
  const folders = places.searchPath.split(delimiter).filter((folder) => isAbsolute(folder));
  for (const candidate of [...folders.map((folder) => join(folder, "nats-server")), cached]) {
    if (await isUsable(candidate, versionMin)) return candidate;
  }

  const source = await places.source(versionMin);
  log.info({ to: cached }, `fetching nats-server from ${source.name}; this is needed only once`);
  try {
    await install(source, cached, versionMin, options.signal ?? new AbortController().signal);
  } catch (cause) {
    throw new StartupError(
      `Could not fetch nats-server from ${source.name} (${reasonOf(cause as Error)}): ` +
        `install nats-server ${versionMin} or newer, from your package manager or ${releasesUrl}, ` +
        `and put it on PATH or name it with --nats-server.`,
      { cause },
    );
  }
  log.info("fetched nats-server");
  return cached;
}

async function checkGiven(path: string, versionMin: string): Promise<string> {
  const version = await versionAt(path);
  if (version === undefined) {
    throw new StartupError(`--nats-server names ${path}, which is not a nats-server that runs.`);
  }
  if (!isNatsNewEnough(version, versionMin)) {
    throw new StartupError(
      `--nats-server names version ${version}, but Dunlin needs ${versionMin} or newer: ` +
        `leave the setting out to have one fetched.`,
    );
  }
  return path;
}

async function isUsable(path: string, versionMin: string): Promise<boolean> {
  const version = await versionAt(path);
  return version !== undefined && isNatsNewEnough(version, versionMin);
}

/** The version of the nats-server at `path`, or undefined if no working one is there. */
export async function versionAt(path: string): Promise<string | undefined> {
  try {
    const { stdout } = await runProgram(path, ["--version"], { timeout: 10_000 });
    return /^nats-server:? (?:version )?v?(\d+\.\d+\.\d+)/.exec(stdout)?.[1];
  } catch {
    return undefined;
  }
}

/** Ends in one rename, so two at once are safe and nobody ever runs half a binary. */
async function install(
  source: Source,
  target: string,
  versionMin: string,
  signal: AbortSignal,
): Promise<void> {
  await mkdir(dirname(target), { recursive: true });
  const scratch = await mkdtemp(join(dirname(target), "download-"));
  try {
    const binary = await source.download(scratch, signal);
    if (!(await isUsable(binary, versionMin))) {
      throw new Error("it is too old, or does not run on this machine");
    }
    await rename(binary, target);
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

/** One line: fetch() keeps its reason in `cause`, and a program prints its own after the command. */
function reasonOf(error: Error): string {
  const lines = (error.cause instanceof Error ? error.cause : error).message.trim().split("\n");
  return lines.find((line) => line.startsWith("E: ")) ?? (lines.at(-1) || error.message);
}

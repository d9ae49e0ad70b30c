import { hash } from "node:crypto";
import { mkdir, mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { listen, StartupError } from "@dunlin/runtime";
import { createLogger } from "@dunlin/telemetry";
import { runProgram } from "../run-program.ts";
import { findIn, versionAt, type Places } from "./find.ts";
import { releaseName, releaseSource } from "./release.ts";

const log = createLogger({ level: "silent", format: "json" });
const archiveName = `${releaseName}.tar.gz`;

let folder: string;
let places: Places;
let published: Record<string, string | Buffer>;
let requests: number;

const releases = createServer((request, response) => {
  requests++;
  const body = published[request.url!.replace(/^\/download\/v[\d.]+\//, "")];
  response.writeHead(body ? 200 : 404).end(body);
});

/** A program that only says its version, in a folder of this name. */
async function binaryIn(name: string, version: string): Promise<string> {
  await mkdir(join(folder, name), { recursive: true });
  const path = join(folder, name, "nats-server");
  await writeFile(path, `#!/bin/sh\necho "nats-server: v${version}"\n`, { mode: 0o755 });
  return path;
}

async function publish(version: string): Promise<void> {
  await binaryIn(releaseName, version);
  await runProgram("tar", ["-czf", archiveName, releaseName], { cwd: folder });
  const archive = await readFile(join(folder, archiveName));
  const sums = `${"0".repeat(64)}  other.zip\n${hash("sha256", archive)}  ${archiveName}\n`;
  published = { [archiveName]: archive, SHA256SUMS: sums };
}

beforeEach(async () => {
  folder = await mkdtemp(join(tmpdir(), "dunlin-find-"));
  const port = await listen(releases, "127.0.0.1", 0, "port");
  places = {
    searchPath: [join(folder, "first"), join(folder, "second")].join(delimiter),
    cacheFolder: join(folder, "cache"),
    source: async () => releaseSource(`http://127.0.0.1:${port}`),
  };
  requests = 0;
  await publish("2.15.1");
});

afterEach(async () => {
  releases.close().closeAllConnections();
  await rm(folder, { recursive: true });
});

test("a named binary wins over PATH", async () => {
  await binaryIn("first", "2.11.0");
  const path = await binaryIn("mine", "2.10.27");
  expect(await findIn({ log, path }, places)).toBe(path);
});

test("a named binary that is too old or absent is refused, not replaced", async () => {
  const path = await binaryIn("mine", "2.9.10");
  await expect(findIn({ log, path }, places)).rejects.toThrow("2.9.10, but Dunlin needs 2.10.27");
  await expect(findIn({ log, path: folder }, places)).rejects.toThrow("not a nats-server");
  expect(requests).toBe(0);
});

test("an old binary on PATH is passed over", async () => {
  await binaryIn("first", "2.10.9");
  const newer = await binaryIn("second", "2.10.27");
  expect(await findIn({ log }, places)).toBe(newer);
});

test("the release is fetched once, with a message, and then comes from the cache", async () => {
  const info = vi.spyOn(log, "info");
  const path = await findIn({ log }, places);
  expect(await versionAt(path)).toBe("2.15.1");
  expect(info).toHaveBeenCalledWith({ to: path }, expect.stringContaining("fetching nats-server"));

  published = {};
  expect(await findIn({ log }, places)).toBe(path);
});

test("a newer minimum passes over what the usual one accepts", async () => {
  await binaryIn("first", "2.10.27");
  expect(await versionAt(await findIn({ log, versionMin: "2.15" }, places))).toBe("2.15.1");
});

test("fetches that race all get a whole binary, and leave nothing else behind", async () => {
  const paths = await Promise.all([1, 2, 3].map(() => findIn({ log }, places)));
  expect(await Promise.all(paths.map(versionAt))).toEqual(["2.15.1", "2.15.1", "2.15.1"]);
  expect(await readdir(places.cacheFolder, { recursive: true })).toHaveLength(2);
});

const failures: [string, () => unknown][] = [
  ["does not match its published checksum", () => (published[archiveName] = "damaged")],
  ["SHA256SUMS does not list", () => (published.SHA256SUMS = "\n")],
  ["answered 404", () => (published = {})],
  ["ECONNREFUSED", () => releases.close()],
  ["too old", () => publish("2.9.10")],
];
test.for(failures)(
  "a failed fetch (%s) keeps nothing, and says what to install",
  async ([reason, spoil]) => {
    await spoil();
    const error = await findIn({ log }, places).catch((error) => error);
    expect(error).toBeInstanceOf(StartupError);
    expect(error.message).toContain(reason);
    expect(error.message).toMatch(
      /^[^\n]*install nats-server 2.10.27 or newer[^\n]*--nats-server\.$/,
    );
    expect(await readdir(join(places.cacheFolder, "nats-2.10.27-or-newer"))).toEqual([]);
  },
);

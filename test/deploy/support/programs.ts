import { execFile } from "node:child_process";
import { randomInt } from "node:crypto";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll } from "vitest";

export const ROOT = fileURLToPath(new URL("../../..", import.meta.url));
export { BUNDLE } from "../../support/dunlin.ts";

/** Ours, without a developer's settings or what `npm run` adds to point at this checkout. */
export const CLEAN_ENV: NodeJS.ProcessEnv = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) => !/^(DUNLIN_|OTEL_|HELM_|npm_|NODE_(?!EXTRA_CA))/.test(name),
    ),
  ),
  PATH: process.env
    .PATH!.split(":")
    .filter((folder) => !folder.includes("node_modules"))
    .join(":"),
};

interface RunOptions {
  readonly cwd?: string;
  readonly env?: NodeJS.ProcessEnv;
}

/** Gives standard output, or fails with all that was printed. */
export function run(command: string, args: string[], options: RunOptions = {}): Promise<string> {
  const settings = { env: CLEAN_ENV, maxBuffer: 2 ** 26, timeout: 280_000, ...options };
  return new Promise((resolve, reject) => {
    execFile(command, args, settings, (error, stdout) =>
      error ? reject(new Error(`${error.message}\n${stdout}`)) : resolve(stdout),
    );
  });
}

const scratch = mkdtempSync(join(tmpdir(), "dunlin-deploy-"));
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

/** It lasts until the test file ends. */
export const newFolder = () => mkdtempSync(join(scratch, "f"));

export function writeFile(path: string, text: string): string {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
  return path;
}

export const newFile = (name: string, text: string) => writeFile(join(newFolder(), name), text);

/** Linux answers on all of 127.0.0.0/8, so each stand-in for a container can keep its real ports. */
export function loopbackNetwork(): (host: number) => string {
  const prefix = `127.${randomInt(1, 255)}.${randomInt(256)}`;
  return (host) => `${prefix}.${host}`;
}

/** A TLS Secret's keys, from an authority that nobody trusts. */
export async function newCertificate(name: string) {
  const cwd = newFolder();
  const issue = (file: string, subject: string, ...more: string[]) => {
    const request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", `/CN=${subject}`];
    return run("openssl", [...request, "-keyout", `${file}.key`, "-out", `${file}.crt`, ...more], {
      cwd,
    });
  };
  await issue("ca", "An authority");
  await issue("tls", name, "-CA", "ca.crt", "-CAkey", "ca.key");
  const read = (file: string) => readFileSync(join(cwd, file), "utf8");
  return { "tls.crt": read("tls.crt"), "tls.key": read("tls.key") };
}

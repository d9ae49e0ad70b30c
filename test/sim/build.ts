import { mkdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";
import type { Breakage } from "./breakages.ts";

const ROOT = join(import.meta.dirname, "../..");
/** Under node_modules, so that the bundle finds the libraries. */
const FOLDER = join(ROOT, "node_modules/.cache/dunlin-sim");

let buildCount = 0;

/**
 * Loads the simulation, with the product's source, as one bundle. That runs faster than separate
 * modules do, and lets a breakage change the source on its way in.
 */
export async function loadSimulation(
  breakage?: Breakage,
): Promise<typeof import("./simulation.ts")> {
  const outfile = join(FOLDER, `${process.pid}-${buildCount++}.mjs`);
  const broken = breakage && { path: join(ROOT, breakage.file), contents: await applied(breakage) };
  await mkdir(FOLDER, { recursive: true });
  await build({
    entryPoints: [join(import.meta.dirname, "simulation.ts")],
    outfile,
    bundle: true,
    platform: "node",
    format: "esm",
    sourcemap: "inline",
    logLevel: "error",
    plugins: [
      {
        name: "libraries",
        setup: (bundler) =>
          bundler.onResolve({ filter: /^[^./]/ }, ({ path }) =>
            path.startsWith("@dunlin/") ? undefined : { external: true },
          ),
      },
      {
        name: "breakage",
        setup: (bundler) =>
          bundler.onLoad({ filter: /\.ts$/ }, ({ path }) =>
            path === broken?.path ? { contents: broken.contents, loader: "ts" } : undefined,
          ),
      },
    ],
  });
  return import(pathToFileURL(outfile).href).finally(() => rm(outfile));
}

/** The file's text with the breakage made. Throws unless its target is there exactly once. */
export async function applied({ name, file, from, to }: Breakage): Promise<string> {
  const parts = (await readFile(join(ROOT, file), "utf8")).split(from);
  if (parts.length === 2) return parts.join(to);
  throw new Error(`The breakage "${name}" needs ${file} to have this once: ${from}`);
}

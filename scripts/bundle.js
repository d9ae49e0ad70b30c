// Bundles the workspaces into dist/dunlin.js, and the console into dist/console/. Libraries are
// bundled too, with their licences: loading them file by file doubled the CPU time of a start. Only
// the root's `dependencies` stay in node_modules, since they are native or loaded on demand.
import { mkdir, readdir, readFile, rename, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { build } from "esbuild";

const notice = "/*! The licences of the bundled libraries are in licences.txt. */";
// CommonJS libraries load Node's own modules with `require`, which an ES module lacks.
const defineRequire = `const require = process.getBuiltinModule("module").createRequire(import.meta.url);`;

const readManifest = async (folder) => JSON.parse(await readFile(`${folder}/package.json`, "utf8"));

/** The folders of the libraries that went into a build. */
function librariesOf({ inputs }) {
  const folderOf = (path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? [];
  return [...new Set(Object.keys(inputs).flatMap(folderOf))].sort();
}

async function licencesOf(metafile) {
  const licences = librariesOf(metafile).map(async (folder) => {
    const { name, version, license } = await readManifest(folder);
    const files = (await readdir(folder)).filter((file) => /^(licen[cs]e|notice)/i.test(file));
    const texts = await Promise.all(files.map((file) => readFile(`${folder}/${file}`, "utf8")));
    return [`${name} ${version}`, license, ...texts].join("\n\n");
  });
  return (await Promise.all(licences)).join("\n---\n\n");
}

/** A broker may be reading the old file at this moment. */
async function replace(path, contents, mode) {
  const scratch = `${path}.${process.pid}`;
  await mkdir(dirname(path), { recursive: true });
  await writeFile(scratch, contents, { mode });
  await rename(scratch, path);
}

async function bundleCommand() {
  const { dependencies } = await readManifest(".");
  const { metafile, outputFiles } = await build({
    entryPoints: ["services/cli/src/main.ts"],
    outfile: "dist/dunlin.js",
    bundle: true,
    platform: "node",
    format: "esm",
    target: "node20.19",
    external: Object.keys(dependencies),
    banner: { js: ["#!/usr/bin/env node", notice, defineRequire].join("\n") },
    metafile: true,
    write: false,
  });
  await replace("dist/licences.txt", await licencesOf(metafile));
  await replace(outputFiles[0].path, outputFiles[0].contents, 0o755);
}

async function bundleConsole() {
  const [source, target] = ["services/console", "dist/console"];
  const { metafile, outputFiles } = await build({
    entryPoints: [`${source}/src/main.tsx`, `${source}/src/styles/index.css`],
    entryNames: "console",
    outdir: target,
    bundle: true,
    format: "esm",
    target: "es2023",
    minify: true,
    banner: { js: notice, css: notice },
    metafile: true,
    write: false,
  });
  for (const { path, contents } of outputFiles) await replace(path, contents);
  for (const name of await readdir(`${source}/public`)) {
    await replace(`${target}/${name}`, await readFile(`${source}/public/${name}`));
  }
  await replace(`${target}/licences.txt`, await licencesOf(metafile));
}

await Promise.all([bundleCommand(), bundleConsole()]);

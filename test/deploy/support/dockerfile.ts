// Follows the Dockerfile with no engine. Each stage is a folder, and its base image is this machine
// with the release of Node or nats-server that the stage names.
import { cpSync, mkdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { basename, join, posix, relative } from "node:path";
import { natsBinary } from "../../support/nats-source.ts";
import { CLEAN_ENV, newFolder, run } from "./programs.ts";

export interface Stage {
  /** The image that it starts from. */
  readonly base: string;
  readonly root: string;
  workdir: string;
  readonly env: Record<string, string>;
  /** The instructions that only describe the image, such as USER and CMD. */
  readonly config: Record<string, string>;
}

const DESCRIPTIVE = ["LABEL", "USER", "EXPOSE", "HEALTHCHECK", "ENTRYPOINT", "CMD"];

const linesOf = (path: string) =>
  readFileSync(path, "utf8")
    .split("\n")
    .filter((line) => /^[^#\s]/.test(line));

/** Gives the last stage. */
export async function buildImage(context: string): Promise<Stage> {
  const stages = new Map<string | undefined, Stage>();
  const isIgnored = ignoreRules(linesOf(join(context, ".dockerignore")));
  let stage!: Stage;

  for (const line of linesOf(join(context, "Dockerfile"))) {
    const [instruction, ...words] = line.split(" ") as [string, ...string[]];
    const rest = words.join(" ");
    if (instruction === "FROM") {
      stages.set(words[2], (stage = await baseImage(words[0]!)));
    } else if (instruction === "WORKDIR") {
      stage.workdir = rest;
      mkdirSync(inside(stage, "."), { recursive: true });
    } else if (instruction === "COPY") {
      const from = /^--from=(\w+)/.exec(rest) && stages.get(words.shift()!.split("=")[1])!;
      const target = words.pop()!;
      for (const source of words) {
        const path = join(from?.root ?? context, source);
        const isIntoFolder = target.endsWith("/") && statSync(path).isFile();
        cpSync(path, inside(stage, isIntoFolder ? target + basename(path) : target), {
          recursive: true,
          verbatimSymlinks: true,
          filter: (each) => Boolean(from) || !isIgnored(relative(context, each)),
        });
      }
    } else if (instruction === "RUN") {
      const script = rest
        .replaceAll(" /", ` ${stage.root}/`)
        .replaceAll("chown 1000:1000", `chown ${process.getuid!()}`);
      const PATH = `${inside(stage, "/usr/local/bin")}:${CLEAN_ENV.PATH}`;
      const env = { ...CLEAN_ENV, ...stage.env, PATH, npm_config_prefer_offline: "true" };
      await run("sh", ["-c", script], { cwd: inside(stage, "."), env });
    } else if (instruction === "ENV") {
      Object.assign(stage.env, Object.fromEntries(words.map((word) => word.split("="))));
    } else if (DESCRIPTIVE.includes(instruction)) {
      stage.config[instruction] = rest;
    } else {
      throw new Error(`The test does not know how to follow: ${line}`);
    }
  }
  return stage;
}

export const inside = ({ root, workdir }: Stage, path: string) =>
  join(root, posix.resolve(workdir, path));

async function baseImage(name: string): Promise<Stage> {
  const stage = { base: name, root: newFolder(), workdir: "/", env: {}, config: {} };
  mkdirSync(inside(stage, "/usr/local/bin"), { recursive: true });
  if (name.startsWith("nats:")) {
    cpSync(await natsBinary("2.15"), inside(stage, "/usr/local/bin/nats-server"));
  } else {
    const release = /^node:([\d.]+)/.exec(name)![1]!;
    symlinkSync(await nodeBinary(release), inside(stage, "/usr/local/bin/node"));
  }
  return stage;
}

async function nodeBinary(release: string): Promise<string> {
  const npx = ["--yes", "--prefer-offline", "--package", `node@${release}`, "--"];
  const path = await run("npx", [...npx, "node", "--print", "process.execPath"], {
    cwd: newFolder(),
  });
  return path.trim();
}

/** The last pattern that matches a path, or a folder above it, decides. */
function ignoreRules(patterns: string[]): (path: string) => boolean {
  const parts: Record<string, string> = { "**/": "(.*/)?", "*": "[^/]+", ".": "\\." };
  const rules = patterns.map((pattern) => {
    const body = pattern.replace(/^!/, "").replace(/\*\*\/|[*.]/g, (part) => parts[part]!);
    return { ignores: !pattern.startsWith("!"), matcher: new RegExp(`^${body}(/|$)`) };
  });
  return (path) => rules.findLast(({ matcher }) => matcher.test(path))?.ignores ?? false;
}

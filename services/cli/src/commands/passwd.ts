import { existsSync } from "node:fs";
import type { Command } from "commander";
import {
  hashPassword,
  ITERATIONS,
  ITERATIONS_MAX,
  parsePasswordFile,
  readTextFile,
  usernameProblem,
} from "@dunlin/access";
import { StartupError } from "@dunlin/runtime";
import * as kinds from "../settings/kinds.ts";
import { readPassword } from "./read-password.ts";
import { rewrite } from "./rewrite.ts";

interface Options {
  readonly delete?: boolean;
  readonly iterations: string;
}

/** A broker refuses an empty file, so one with no users says that it is meant. */
const noUsers = "# nobody";

const examples = `
It asks for the password on a terminal, and otherwise reads standard input:
  dunlin passwd passwords alice
  dunlin passwd passwords alice < secret.txt`;

export function addPasswdCommand(program: Command): void {
  const command = program
    .command("passwd")
    .description("Add, change or delete a user in a Mosquitto password file.")
    .argument("<file>", "made if it does not exist")
    .argument("<user>")
    .option("-D, --delete", "delete the user")
    .option("--iterations <number>", "the work factor of PBKDF2-SHA512", String(ITERATIONS))
    .addHelpText("after", examples)
    // Commander's own refusal would print the password of one who typed it there.
    .allowExcessArguments();
  command.action((path: string, username: string, options: Options) => {
    if (command.args.length === 2) return passwd(path, username, options);
    throw new StartupError("Give the password on standard input: other users can see arguments.");
  });
}

async function passwd(path: string, username: string, options: Options): Promise<void> {
  const problem = usernameProblem(username);
  if (problem) throw new StartupError(`A user name cannot ${problem}.`);
  const { type, expected } = kinds.count(1, ITERATIONS_MAX);
  const iterations = type.safeParse(options.iterations).data;
  if (iterations === undefined) throw new StartupError(`--iterations must be ${expected}.`);
  const hash = options.delete ? undefined : await hashPassword(await readPassword(), iterations);

  let outcome = "";
  await rewrite(path, () => {
    const old = existsSync(path) ? readTextFile(path).text : "";
    const text = ["", noUsers].includes(old.trim()) ? "" : old;
    const line = text === "" ? undefined : parsePasswordFile({ path, text }).get(username)?.line;
    const lines = text === "" ? [] : text.replace(/\n$/, "").split("\n");
    if (hash === undefined && line === undefined) {
      throw new StartupError(`${path} has no user ${JSON.stringify(username)}.`);
    }
    const entry = hash === undefined ? [] : [`${username}:${hash}`];
    lines.splice(line === undefined ? lines.length : line - 1, 1, ...entry);
    outcome = hash === undefined ? "Deleted" : line === undefined ? "Added" : "Changed";
    if (lines.every((each) => each.trim() === "")) return `${noUsers}\n`;
    return lines.map((each) => `${each}\n`).join("");
  });
  process.stdout.write(`${outcome} ${JSON.stringify(username)} in ${path}.\n`);
}

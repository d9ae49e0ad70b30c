import { existsSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { Option, type Command } from "commander";
import { parseDocument, readTextFile, TENANT_NAME, type TextFile } from "@dunlin/access";
import { digestOf, operatorNameProblem, parseOperatorsFile, ROLES } from "@dunlin/admin";
import { StartupError } from "@dunlin/runtime";
import { rewrite } from "../../commands/rewrite.ts";
import { print, remark, table } from "../commands/terminal.ts";
import { makeToken } from "./own-token.ts";

interface Grant {
  readonly role: string;
  readonly tenant?: string;
  readonly payloads?: true;
}

const NOBODY = "{}";

export function addOperatorCommands(program: Command): void {
  const operators = program
    .command("operators")
    .description("List, add or remove the operators of an operators-file.");
  operators
    .command("list <file>")
    .description("List the operators, with their roles.")
    .action((path: string) =>
      print(
        table([...parseOperatorsFile(readTextFile(path)).values()], {
          OPERATOR: (each) => each.name,
          ROLE: (each) => each.role,
          TENANT: (each) => each.tenant ?? "(all)",
          PAYLOADS: (each) => (each.seesPayloads ? "shown" : "hidden"),
        }),
      ),
    );
  operators
    .command("add <file> <name>")
    .description("Add an operator, and print the new token. The file gets only its hash.")
    .addOption(new Option("--role <role>", "What they may do.").choices(ROLES).default("viewer"))
    .option("--tenant <name>", "Hold them to this tenant.")
    .option("--payloads", "Let a viewer see payloads.")
    .action(add);
  operators
    .command("remove <file> <name>")
    .description("Remove an operator, which withdraws the token.")
    .action(async (path: string, name: string) => {
      await rewrite(path, () => without(readTextFile(path), name));
      remark(`Removed ${name} from ${path}.`);
    });
}

async function add(path: string, name: string, grant: Grant): Promise<void> {
  const problem = operatorNameProblem(name);
  if (problem !== undefined) throw new StartupError(`The operator cannot be added: ${problem}.`);
  if (grant.tenant !== undefined && !TENANT_NAME.test(grant.tenant))
    throw new StartupError(`No tenant can be named ${JSON.stringify(grant.tenant)}.`);
  const token = makeToken();
  const fields = Object.entries({ ...grant, "token-sha256": digestOf(token) });
  const entry = [`${name}:`, ...fields.map(([key, value]) => `  ${key}: ${value}`)];
  await rewrite(path, () => {
    const old = existsSync(path) ? readTextFile(path).text : "";
    const names = old.trim() === "" ? [] : namesIn({ path, text: old });
    if (names.includes(name)) {
      throw new StartupError(`${path} has ${name} already: for a new token, remove them first.`);
    }
    const kept = linesOf(old).filter((line) => line.trim() !== NOBODY);
    return checked(path, [...kept, ...entry], [...names, name]);
  });
  await print([token]);
  remark(`Added ${name} to ${path}. The token is not shown again.`);
}

function without(file: TextFile, name: string): string {
  const names = namesIn(file);
  const line = parseDocument(file).entries!.get(name)?.line;
  if (line === undefined)
    throw new StartupError(`${file.path} has no operator ${JSON.stringify(name)}.`);
  const lines = linesOf(file.text);
  const next = lines.findIndex((text, at) => at >= line && /^[^\s#]/.test(text));
  let end = next === -1 ? lines.length : next;
  // Comments just above the next entry are about that one.
  while (next !== -1 && lines[end - 1]!.startsWith("#")) end--;
  lines.splice(line - 1, end - line + 1, ...(names.length === 1 ? [NOBODY] : []));
  const left = names.filter((each) => each !== name);
  return checked(file.path, lines, left);
}

/** Lines are edited, so that comments stay. That does not work for every layout of YAML. */
function checked(path: string, lines: readonly string[], names: readonly string[]): string {
  const text = lines.map((line) => `${line}\n`).join("");
  try {
    if (isDeepStrictEqual(namesIn({ path, text }), names)) return text;
  } catch {
    // The file was good before the edit, so its layout is the cause.
  }
  throw new StartupError(`${path} must start a line with each name, or be edited by hand.`);
}

function namesIn(file: TextFile): string[] {
  return [...parseOperatorsFile(file).values()].map(({ name }) => name);
}

function linesOf(text: string): string[] {
  return text.trim() === "" ? [] : text.trimEnd().split("\n");
}

import { Option, type Command } from "commander";
import { StartupError } from "@dunlin/runtime";
import { unknownSetting, type GivenSettings } from "./given.ts";
import { isLiteral } from "./kinds.ts";
import {
  groups,
  schema,
  settingsUsedBy,
  variableOf,
  type CommandName,
  type SettingName,
} from "./schema.ts";
import type { Setting } from "./setting.ts";

/**
 * Gives a command every setting as a flag. Its help shows those of one role, or those listed.
 * The result fills as the command line is parsed.
 */
export function addSettingFlags(
  command: Command,
  usedBy: CommandName | readonly SettingName[],
): GivenSettings {
  const isRole = typeof usedBy === "string";
  const shown = isRole ? settingsUsedBy(usedBy) : usedBy;
  command.addHelpText("after", sourcesOf(shown));
  // Only a role has no arguments, so only there is a leftover sure to be a mistake in a setting.
  if (isRole)
    command
      .allowUnknownOption()
      .allowExcessArguments()
      .hook("preAction", (_, { args }) => refuseLeftovers(args));

  const flags: GivenSettings = {};
  for (const { title, settings } of groups) {
    for (const [name, setting] of Object.entries(settings) as [SettingName, Setting][]) {
      const { placeholder, traits } = setting.kind;
      const value = traits?.includes("switch") ? `[${placeholder}]` : `<${placeholder}>`;
      const help = `${setting.description} (default: ${setting.default ?? setting.unset})`;
      const option = new Option(`--${name} ${value}`, help).hideHelp(!shown.includes(name));
      command.addOption(option.helpGroup(isRole ? `${title}:` : "Settings:"));
      command.on(`option:${name}`, (text: string | null) => {
        const earlier = traits?.includes("list") && flags[name] ? `${flags[name].text},` : "";
        flags[name] = { text: earlier + (text ?? "true"), origin: `--${name}` };
        // Every user of the machine can read a process's arguments, and a title overwrites them.
        if (holdsSecret(setting, text ?? "")) process.title = `dunlin ${command.name()}`;
      });
    }
  }
  return flags;
}

/** A URL may have a secret before its host, or in its query. */
function holdsSecret({ kind }: Setting, text: string): boolean {
  return isLiteral(kind) || (kind.traits?.includes("secret") === true && /[@?]/.test(text));
}

function sourcesOf(shown: readonly SettingName[]): string {
  const example = shown.find((name) => name.includes("-"))!;
  const lines = [`A setting is also a variable: --${example} is ${variableOf(example)}.`];
  if (shown.includes("config")) {
    lines.push("A flag wins over a variable, and that over the same key in the --config file.");
  }
  if (shown.some((name) => schema[name].kind.placeholder === "size")) {
    lines.push("Sizes take units, as in 8MB or 32MiB.");
  }
  if (shown.some((name) => schema[name].kind.placeholder === "seconds")) {
    lines.push("Times are in seconds, or take units, as in 30min, 12h or 14d.");
  }
  return `\n${lines.join("\n")}`;
}

function refuseLeftovers(args: readonly string[]): void {
  if (args.length === 0) return;
  const flag = args.map((arg) => /^-+([\w.-]*)/.exec(arg)).find((match) => match !== null);
  if (flag) throw unknownSetting(flag[1] ?? "", flag[0], (name) => `--${name}`);
  throw new StartupError(
    `A value has no flag before it: write settings as in "--port 1883", ` +
      `and through npm as in "npm start -- --port 1883".`,
  );
}

import { holdsPlaceholder, PLACEHOLDER_ADVICE } from "@dunlin/access";
import { StartupError } from "@dunlin/runtime";
import { checkTogether } from "./check-together.ts";
import { readSettingsFile } from "./file.ts";
import type { Given, GivenSettings } from "./given.ts";
import {
  schema,
  settingNames,
  settingsUsedBy,
  type CommandName,
  type SettingName,
  type Settings,
} from "./schema.ts";
import { readSecretFiles } from "./secret-files.ts";
import { readVariables } from "./variables.ts";

/** A flag wins over a variable, which wins over the file, which wins over the default. */
export function loadSettings(
  command: CommandName,
  flags: GivenSettings,
  env: NodeJS.ProcessEnv,
): Settings {
  const settings = readSettings(flags, env, command);
  checkTogether(command, settings);
  return settings;
}

/**
 * Each setting is checked, but not whether they make a broker that can run. Only the secret files
 * of one role are read, by default the few that all roles need: the rest may not be mounted here.
 */
export function readSettings(
  flags: GivenSettings,
  env: NodeJS.ProcessEnv,
  role: CommandName = "matcher",
): Settings {
  const withSecrets = (source: GivenSettings = {}): GivenSettings =>
    readSecretFiles(source, settingsUsedBy(role));
  const direct = { ...withSecrets(readVariables(env)), ...withSecrets(flags) };
  const file = direct.config && readSettingsFile(parse("config", direct.config) as string);
  const given = { ...withSecrets(file), ...direct };

  const entries = settingNames.map((name) => {
    const text = schema[name].default;
    const value = given[name] ?? (text === undefined ? undefined : { text, origin: name });
    return [name, value && parse(name, value)];
  });
  return Object.fromEntries(entries) as Settings;
}

function parse(name: SettingName, { text, origin }: Given): unknown {
  const { type, expected, traits } = schema[name].kind;
  const isSecret = traits?.includes("secret") ?? false;
  const parts = traits?.includes("list") ? text.split(",") : [text];
  if (isSecret && parts.some(holdsPlaceholder)) {
    throw new StartupError(`${origin} ${PLACEHOLDER_ADVICE}.`);
  }
  const result = type.safeParse(text);
  if (result.success) return result.data;
  const got = isSecret ? "" : `, not ${JSON.stringify(text)}`;
  throw new StartupError(`${origin} must be ${expected}${got}.`);
}

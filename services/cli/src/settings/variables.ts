import { type GivenSettings, unknownSetting } from "./given.ts";
import { type Settings, settingNames, variableOf, variablePrefix } from "./schema.ts";
import { RELOADED_SECRETS } from "./secret-files.ts";

export function readVariables(env: NodeJS.ProcessEnv): GivenSettings {
  const given: GivenSettings = {};
  for (const [variable, text] of Object.entries(env)) {
    if (!variable.startsWith(variablePrefix)) continue;
    const name = settingNames.find((each) => variableOf(each) === variable);
    if (name === undefined) {
      const typed = variable.slice(variablePrefix.length);
      throw unknownSetting(typed, `The variable ${variable}`, variableOf);
    }
    // Templates such as compose files pass an empty variable for one that is not set.
    if (text) given[name] = { text, origin: variable };
  }
  return given;
}

/** An environment that gives a child exactly these settings, and keeps secrets out of `ps`. */
export function toVariables(settings: Settings): NodeJS.ProcessEnv {
  const env = { ...process.env };
  for (const name of settingNames) env[variableOf(name)] = settings[name]?.toString();
  env[variableOf("config")] = undefined;
  // The child reads these itself, so that it sees them change.
  for (const name of RELOADED_SECRETS) {
    if (settings[`${name}-file`] !== undefined) env[variableOf(name)] = undefined;
  }
  return env;
}

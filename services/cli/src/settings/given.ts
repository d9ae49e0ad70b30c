import { distance } from "fastest-levenshtein";
import { StartupError } from "@dunlin/runtime";
import { settingNames, type SettingName } from "./schema.ts";

/** A value as the user wrote it. */
export interface Given {
  readonly text: string;
  /** How to find it again: "--port", "DUNLIN_PORT" or "port on line 3 of dunlin.yaml". */
  readonly origin: string;
}

export type GivenSettings = Partial<Record<SettingName, Given>>;

/** `spell` turns a setting's name into the form that belongs where `name` was found. */
export function unknownSetting(
  name: string,
  origin: string,
  spell: (name: SettingName) => string,
): StartupError {
  const guess = nearest(name);
  const advice = guess ? `did you mean ${spell(guess)}?` : `"dunlin start --help" lists them all.`;
  return new StartupError(`${origin} is not a setting: ${advice}`);
}

function nearest(name: string): SettingName | undefined {
  const typed = name.toLowerCase().replaceAll("_", "-");
  // Half the weight ignores the order, so that "prot" is nearer to "port" than to "host".
  const letters = (text: string): string => [...text].toSorted().join("");
  const gap = (each: string): number =>
    (distance(typed, each) + distance(letters(typed), letters(each))) / 2;
  const best = settingNames.reduce((one, other) => (gap(other) < gap(one) ? other : one));
  if (gap(best) <= best.length / 3) return best;
  return typed.length < 4 ? undefined : settingNames.find((each) => each.includes(typed));
}

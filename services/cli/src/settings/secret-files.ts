import { describeSystemError, readBytes } from "@dunlin/access";
import { StartupError } from "@dunlin/runtime";
import type { Given, GivenSettings } from "./given.ts";
import * as kinds from "./kinds.ts";
import { isPlaceholder, PLACEHOLDER_ADVICE } from "./placeholders.ts";
import { isSettingName, schema, type SettingName } from "./schema.ts";

/** No password in MQTT is longer, and no header. */
const secretBytesMax = 64 * 2 ** 10;

/** Replaces each `NAME-file` of one source, for the names given, by the secret that it holds. */
export function readSecretFiles(
  source: GivenSettings,
  names: readonly SettingName[],
): GivenSettings {
  const given = { ...source };
  for (const name of names) {
    const fileName = `${name}-file`;
    if (!isSettingName(fileName) || !kinds.isLiteral(schema[name].kind)) continue;
    const file = given[fileName];
    if (file === undefined) continue;
    if (given[name]) {
      throw new StartupError(`${given[name].origin} and ${file.origin} are both set: keep one.`);
    }
    given[name] = { text: readSecret(file), origin: file.origin };
    delete given[fileName];
  }
  return given;
}

function readSecret({ text, origin }: Given): string {
  let bytes: Buffer;
  try {
    bytes = readBytes(kinds.path.type.safeParse(text).data ?? text, secretBytesMax);
  } catch (cause) {
    const reason = describeSystemError(cause);
    throw new StartupError(`Cannot read ${text}, named by ${origin}: ${reason}.`, { cause });
  }
  return toSecret(bytes, `${text}, named by ${origin},`);
}

/** All of it, spaces too, but for a byte-order mark and the blank lines that editors add. */
export function toSecret(bytes: Buffer, what: string): string {
  const [secret = "", ...rest] = new TextDecoder().decode(bytes).split(/[\r\n]/);
  if (!/^[^\0\uFFFD]+$/.test(secret) || rest.some((line) => line.trim() !== "")) {
    throw new StartupError(`${what} must be one line of UTF-8 text.`);
  }
  if (isPlaceholder(secret)) throw new StartupError(`${what} ${PLACEHOLDER_ADVICE}.`);
  return secret;
}

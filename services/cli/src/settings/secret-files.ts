import { statSync } from "node:fs";
import { describeSystemError, readBytes, SECRET_BYTES_MAX, toSecret } from "@dunlin/access";
import { StartupError } from "@dunlin/runtime";
import type { Given, GivenSettings } from "./given.ts";
import * as kinds from "./kinds.ts";
import { isSettingName, schema, type SettingName } from "./schema.ts";

const jwtSecretBytesMin = 32;

/** Clients and operators log in by these, so an edge follows their files, as it does a password file. */
export const RELOADED_SECRETS = ["mqtt-password", "jwt-secret", "admin-token"] as const;

/**
 * Replaces each `NAME-file` of one source, for the names given, by the secret that it holds.
 * A file that is to be reloaded stays beside its secret.
 */
export function readSecretFiles(
  source: GivenSettings,
  names: readonly SettingName[],
): GivenSettings {
  const given = { ...source };
  for (const name of names) {
    const fileName = `${name}-file`;
    if (!isSettingName(fileName) || !kinds.isLiteral(schema[name].kind)) continue;
    const file = given[fileName];
    if (file === undefined) {
      // The secret must also win over a file that a weaker source names.
      if (given[name]) given[fileName] = undefined;
      continue;
    }
    if (given[name]) {
      throw new StartupError(`${given[name].origin} and ${file.origin} are both set: keep one.`);
    }
    given[name] = { text: readSecret(file), origin: file.origin };
    const isReloaded = RELOADED_SECRETS.some((each) => each === name) && canReadAgain(pathOf(file));
    if (!isReloaded) given[fileName] = undefined;
  }
  return given;
}

function pathOf({ text }: Given): string {
  return kinds.path.type.safeParse(text).data ?? text;
}

/** A pipe gives its bytes once, and a descriptor's name means another file in a child process. */
function canReadAgain(path: string): boolean {
  return !/^\/(dev\/stdin$|dev\/fd\/|proc\/)/.test(path) && statSync(path).isFile();
}

export function readSecret(file: Given): string {
  const { text, origin } = file;
  let bytes: Buffer;
  try {
    bytes = readBytes(pathOf(file), SECRET_BYTES_MAX);
  } catch (cause) {
    const reason = describeSystemError(cause);
    throw new StartupError(`Cannot read ${text}, named by ${origin}: ${reason}.`, { cause });
  }
  return toSecret(bytes, `${text}, named by ${origin},`);
}

export function checkAdminToken(token: string): void {
  const { type, expected } = kinds.bearerToken;
  if (!type.safeParse(token).success) throw new StartupError(`--admin-token must be ${expected}.`);
}

export function checkJwtSecret(secret: string): void {
  if (Buffer.byteLength(secret) >= jwtSecretBytesMin) return;
  throw new StartupError(
    `--jwt-secret must have at least ${jwtSecretBytesMin} bytes, or one token gives it away.`,
  );
}

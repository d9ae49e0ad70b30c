import { pbkdf2, randomBytes, subtle, timingSafeEqual } from "node:crypto";
import { promisify } from "node:util";
import { hashRaw } from "@node-rs/argon2";
import { StartupError } from "@dunlin/runtime";
import {
  eachLine,
  faultAt,
  refuseEmpty,
  refuseUnseen,
  type TextFile,
  unseenProblem,
} from "../files/text-file.ts";
import { type Argon2, parseArgon2 } from "./argon2.ts";

/** OWASP's figure for PBKDF2-HMAC-SHA512. */
export const ITERATIONS = 210_000;
export const ITERATIONS_MAX = 10_000_000;
/** The only length that Mosquitto 2.0 reads. */
const SALT_BYTES = 12;
const HASH_BYTES = 64;
const HASH_CHARACTERS_MAX = 512;
const HASH = /^\$(?:6|7\$(\d+))\$([A-Za-z0-9+/]+={0,2})\$([A-Za-z0-9+/]{86}==)$/;

export interface PasswordHash {
  /** Those of `$7$`. With neither these nor `argon2` it is `$6$`: SHA-512 of password and salt. */
  readonly iterations?: number;
  readonly argon2?: Argon2;
  readonly salt: Buffer;
  readonly hash: Buffer;
}

export interface PasswordEntry extends PasswordHash {
  readonly line: number;
}

/** Mosquitto's format, by user name. No fault quotes its line, which may hold a plain password. */
export function parsePasswordFile(file: TextFile): Map<string, PasswordEntry> {
  refuseEmpty(file, 'to have no users, write a comment in it, such as "# nobody"');
  refuseUnseen(file);
  const entries = new Map<string, PasswordEntry>();
  for (const { number: line, text } of eachLine(file)) {
    const fault = (cause: string): Error => faultAt(file.path, line, cause);
    const colon = text.indexOf(":");
    if (colon < 1) throw fault('a line must be a user name, ":" and a hash');
    const username = text.slice(0, colon).trim();
    const earlier = entries.get(username);
    if (earlier) throw fault(`this user is on line ${earlier.line} too`);

    entries.set(username, { line, ...parseHash(text.slice(colon + 1).trim(), fault) });
  }
  return entries;
}

export function parseHash(
  text: string,
  fault = (cause: string): Error => new StartupError(cause),
): PasswordHash {
  const hash = (text.startsWith("$argon2") ? parseArgon2 : parseSha512)(text, fault);
  if (hash === undefined) throw fault(describeBadHash(text));
  return hash;
}

export function hashProblem(text: string): string | undefined {
  try {
    return void parseHash(text.length > HASH_CHARACTERS_MAX ? "" : text);
  } catch (error) {
    return (error as Error).message;
  }
}

function parseSha512(text: string, fault: (cause: string) => Error): PasswordHash | undefined {
  const [, rounds, salt, hash] = HASH.exec(text) ?? [];
  if (salt === undefined || hash === undefined) return undefined;
  const iterations = rounds === undefined ? undefined : Number(rounds);
  if (iterations !== undefined && (iterations < 1 || iterations > ITERATIONS_MAX)) {
    throw fault(`the iterations must be from 1 to ${ITERATIONS_MAX}`);
  }
  return { iterations, salt: Buffer.from(salt, "base64"), hash: Buffer.from(hash, "base64") };
}

function describeBadHash(text: string): string {
  const advice = 'remove it and set the password again with "dunlin passwd"';
  if (/\s#/.test(text)) return "a comment must have a line of its own";
  if (/^\$([67]\$|argon2)/.test(text)) return `the hash is cut short or damaged; ${advice}`;
  const cause = "this is not a $6$, $7$ or $argon2id$ hash";
  if (/^\$\w+\$/.test(text)) return `${cause}; ${advice}`;
  return `${cause}; "mosquitto_passwd -U" hashes a file of plain passwords`;
}

/** Why a password file cannot hold this name, or undefined if it can. */
export function usernameProblem(username: string): string | undefined {
  if (username === "" || username !== username.trim())
    return "be empty, or start or end in a space";
  if (username.startsWith("#")) return 'start with "#"';
  if (/[:\p{Control}\uFFFD]/u.test(username)) return 'hold ":" or a control character';
  if (unseenProblem(username) === undefined) return undefined;
  return "hold a character that cannot be seen, or an accent apart from its letter";
}

export async function hashPassword(password: Buffer, iterations: number): Promise<string> {
  const salt = randomBytes(SALT_BYTES);
  const hash = await derive(password, { salt, iterations });
  return `$7$${iterations}$${salt.toString("base64")}$${hash.toString("base64")}`;
}

export async function isPassword(password: Buffer, known: PasswordHash): Promise<boolean> {
  return timingSafeEqual(await derive(password, known), known.hash);
}

/** The work of one check, in iterations of PBKDF2. Argon2 takes about one for each KiB of a pass. */
export function costOf({ iterations = 1, argon2 }: PasswordHash): number {
  return argon2 ? argon2.memoryCost * argon2.timeCost : iterations;
}

/** Every kind runs on Node's thread pool. */
async function derive(password: Buffer, recipe: Omit<PasswordHash, "hash">): Promise<Buffer> {
  const { salt, iterations, argon2 } = recipe;
  if (argon2) return hashRaw(password, { salt, ...argon2 });
  return iterations === undefined
    ? Buffer.from(await subtle.digest("SHA-512", Buffer.concat([password, salt])))
    : promisify(pbkdf2)(password, salt, iterations, HASH_BYTES, "sha512");
}

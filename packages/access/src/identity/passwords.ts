import { createHmac, randomBytes, timingSafeEqual } from "node:crypto";
import { AccessRefusal, type Identity } from "../access.ts";
import { loginLimiter } from "./login-limiter.ts";
import { costOf, isPassword, ITERATIONS, type PasswordHash } from "./password-file.ts";

/** Half of Node's thread pool, which files and name lookups also need. */
const HASHES_AT_ONCE = 2;
/** About ten seconds of work. */
const ITERATIONS_WAITING_MAX = 100 * ITERATIONS;
/** What a hash costs besides its iterations. */
const OVERHEAD_ITERATIONS = 100;

const sealKey = randomBytes(32);

/** A quick digest of fixed length, which means nothing outside this process. */
function seal(password: Buffer | string): Buffer {
  return createHmac("sha256", sealKey).update(password).digest();
}

export function isSameSecret(given: Buffer, known: string): boolean {
  return timingSafeEqual(seal(given), seal(known));
}

/**
 * Checks passwords against slow hashes. A right password is hashed only once, or a fleet that
 * shares a user could not reconnect, nor an HTTP client publish, more than a few times a second.
 */
export class PasswordChecker {
  readonly #limiter = loginLimiter("a password check", HASHES_AT_ONCE, ITERATIONS_WAITING_MAX);
  /** One for each entry at most, and gone with the entry when its file is reloaded. */
  readonly #proven = new WeakMap<PasswordHash, Buffer>();
  /** Bounded by the limiter. */
  readonly #underWay = new Map<string, Promise<boolean>>();

  async check(
    entries: ReadonlyMap<string, PasswordHash>,
    username: string,
    password: Buffer,
  ): Promise<boolean> {
    const entry = entries.get(username);
    const sealed = seal(password);
    const proven = entry && this.#proven.get(entry);
    if (proven && timingSafeEqual(proven, sealed)) return true;

    // An unknown user costs what a known one does, so that the time taken does not tell them apart.
    const [standIn] = entries.values();
    const known = entry ?? standIn;
    if (known === undefined) return false;
    const key = `${known.hash.toString("hex")}${sealed.toString("hex")}${username}`;
    const isRight = await (this.#underWay.get(key) ?? this.#hash(key, password, known));
    if (!isRight || entry === undefined) return false;
    this.#proven.set(entry, sealed);
    return true;
  }

  #hash(key: string, password: Buffer, known: PasswordHash): Promise<boolean> {
    const result = this.#limiter
      .run(() => isPassword(password, known), 1, costOf(known) + OVERHEAD_ITERATIONS)
      .finally(() => this.#underWay.delete(key));
    this.#underWay.set(key, result);
    return result;
  }
}

export function wrongPassword(claimant?: Identity): AccessRefusal {
  return new AccessRefusal("bad-credentials", "the user name or password is wrong", claimant);
}

import type { Algorithm, Version } from "@node-rs/argon2";

/** Two hashes run at once, and each takes this much memory at most. */
const MEMORY_KIB_MAX = 256 * 1024;
/** Memory times passes: a few seconds of work. */
const WORK_KIB_MAX = 10_000_000;
const LANES_MAX = 64;

const HASH =
  /^\$argon2(d|i|id)\$(?:v=(16|19)\$)?((?:[mtp]=\d+,){2}[mtp]=\d+)\$([A-Za-z0-9+/]{11,})={0,2}\$([A-Za-z0-9+/]{22,})={0,2}$/;
const ALGORITHMS: Readonly<Record<string, Algorithm>> = { d: 0, i: 1, id: 2 };
const VERSIONS: Readonly<Record<string, Version>> = { 16: 0, 19: 1 };

export interface Argon2 {
  readonly algorithm: Algorithm;
  readonly version: Version;
  /** In KiB. */
  readonly memoryCost: number;
  readonly timeCost: number;
  readonly parallelism: number;
  readonly outputLen: number;
}

/** Undefined if it is damaged. Throws if checking a password against it would cost too much. */
export function parseArgon2(
  text: string,
  fault: (cause: string) => Error,
): { argon2: Argon2; salt: Buffer; hash: Buffer } | undefined {
  const [, variant, version = "16", costs = "", saltText = "", hashText = ""] =
    HASH.exec(text) ?? [];
  const cost = (key: string): number => Number(new RegExp(`${key}=(\\d+)`).exec(costs)?.[1]);
  const [memoryCost, timeCost, parallelism] = [cost("m"), cost("t"), cost("p")];
  const isPossible = timeCost >= 1 && parallelism >= 1 && memoryCost >= 8 * parallelism;
  const [salt, hash] = [Buffer.from(saltText, "base64"), Buffer.from(hashText, "base64")];
  // A hash says nothing of its own length, but every tool makes a multiple of four bytes.
  const isWhole = hash.length % 4 === 0 && hash.toString("base64").startsWith(hashText);
  if (variant === undefined || !isPossible || !isWhole) return undefined;

  if (
    memoryCost > MEMORY_KIB_MAX ||
    memoryCost * timeCost > WORK_KIB_MAX ||
    parallelism > LANES_MAX
  ) {
    const limits = `m=${MEMORY_KIB_MAX}, p=${LANES_MAX} and ${WORK_KIB_MAX} for m times t`;
    throw fault(`this Argon2 hash costs too much to check; the most is ${limits}`);
  }
  const kind = { algorithm: ALGORITHMS[variant]!, version: VERSIONS[version]! };
  const argon2 = { memoryCost, timeCost, parallelism, outputLen: hash.length, ...kind };
  return { argon2, salt, hash };
}

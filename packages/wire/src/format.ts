/** A stored record or a frame that this release cannot read. It is left as it is. */
export class FormatError extends Error {
  override readonly name = "FormatError";
}

/** What is not damaged, but needs a later release. */
class NewerFormat extends FormatError {}

/** Whether an error means damage, rather than a later release or a fault of our own. */
export function isDamage(error: unknown): error is FormatError {
  return error instanceof FormatError && !(error instanceof NewerFormat);
}

/** The versions of a format that a release reads, and the one that it writes if not the oldest. */
export type Versions = readonly [oldest: number, newest: number, written?: number | undefined];

/**
 * Every stored and wire format, each with versions of its own. A new version is read by one release,
 * as in [1, 2], and written only by a later one, as in [1, 2, 2]. That lets each run beside the one
 * before it in a rollout.
 */
export const FORMATS = {
  link: [2, 2],
  roster: [2, 2],
  lease: [1, 1],
  journal: [2, 2],
  retained: [1, 1],
  cursor: [2, 2],
  journalEnd: [1, 1],
  restore: [1, 1],
  registry: [1, 1],
  audit: [1, 1],
} as const satisfies Record<string, Versions>;

export type FormatName = keyof typeof FORMATS;

export function writtenVersion(format: FormatName): number {
  return writtenOf(FORMATS[format]);
}

export function checkFormatVersion(format: FormatName, version: unknown, what: string): void {
  const [oldest, newest] = FORMATS[format];
  if (typeof version !== "number" || !(version >= 1))
    throw new FormatError(`${what} is damaged: it has no format version`);
  if (version >= oldest && version <= newest) return;
  const found = `${what} has format version ${version}`;
  if (version < oldest) throw new FormatError(`${found}, older than this release's ${oldest}`);
  throw new NewerFormat(`${found}, newer than this release's ${newest}: upgrade Dunlin`);
}

/** A format that one of two members writes in a version that the other does not read. */
export function findMismatch(
  peer: Readonly<Record<string, Versions>>,
  own: Readonly<Record<string, Versions>> = FORMATS,
): string | undefined {
  return Object.entries(own).find(([format, ours]) => {
    const theirs = peer[format] ?? ours;
    return !reads(ours, writtenOf(theirs)) || !reads(theirs, writtenOf(ours));
  })?.[0];
}

function writtenOf([oldest, , written = oldest]: Versions): number {
  return written;
}

function reads([oldest, newest]: Versions, version: number): boolean {
  return version >= oldest && version <= newest;
}

/** Runs a decoder over stored bytes, and gives whatever it trips on as a FormatError. */
export function decoding<T>(what: string, decode: () => T): T {
  try {
    return decode();
  } catch (cause) {
    throw cause instanceof FormatError ? cause : new FormatError(`${what} is damaged`, { cause });
  }
}

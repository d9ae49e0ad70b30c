/** A stored record or a frame that this release cannot read. It is left as it is. */
export class FormatError extends Error {
  override readonly name = "FormatError";
}

/** The oldest and the newest version of a format that a release reads. */
export type Versions = readonly [oldest: number, newest: number];

/**
 * Every stored and wire format, each with versions of its own. A release writes the oldest that it
 * lists, so a new version is listed by one release and written only by a later one. That lets the
 * two run side by side in a rollout.
 */
export const FORMATS = {
  link: [2, 2],
  roster: [2, 2],
  lease: [1, 1],
  journal: [2, 2],
  retained: [1, 1],
  cursor: [2, 2],
} as const satisfies Record<string, Versions>;

export type FormatName = keyof typeof FORMATS;

export function writtenVersion(format: FormatName): number {
  return FORMATS[format][0];
}

export function checkFormatVersion(format: FormatName, version: unknown, what: string): void {
  const [oldest, newest] = FORMATS[format];
  if (typeof version !== "number" || !(version >= 1))
    throw new FormatError(`${what} is damaged: it has no format version`);
  if (version >= oldest && version <= newest) return;
  throw new FormatError(
    version > newest
      ? `${what} has format version ${version}, newer than this release's ${newest}: upgrade Dunlin`
      : `${what} has format version ${version}, older than this release's ${oldest}`,
  );
}

/** A format of which this release and a peer have no version in common. */
export function findMismatch(peer: Readonly<Record<string, Versions>>): string | undefined {
  return Object.entries<Versions>(FORMATS).find(([format, [oldest, newest]]) => {
    const [theirOldest, theirNewest] = peer[format] ?? [oldest, newest];
    return theirOldest > newest || theirNewest < oldest;
  })?.[0];
}

/** Runs a decoder over stored bytes, and gives whatever it trips on as a FormatError. */
export function decoding<T>(what: string, decode: () => T): T {
  try {
    return decode();
  } catch (cause) {
    throw cause instanceof FormatError ? cause : new FormatError(`${what} is damaged`, { cause });
  }
}

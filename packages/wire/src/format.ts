/** A stored record or a frame that this release cannot read. It is left as it is. */
export class FormatError extends Error {
  override readonly name = "FormatError";
}

export const FORMAT_VERSION = 1;

export function checkFormatVersion(version: unknown, what: string): void {
  if (version === FORMAT_VERSION) return;
  throw new FormatError(
    typeof version === "number" && version > FORMAT_VERSION
      ? `${what} has format version ${version}, newer than this release's ${FORMAT_VERSION}: upgrade Dunlin`
      : `${what} is damaged: it has no format version`,
  );
}

/** Runs a decoder over stored bytes, and gives whatever it trips on as a FormatError. */
export function decoding<T>(what: string, decode: () => T): T {
  try {
    return decode();
  } catch (cause) {
    throw cause instanceof FormatError ? cause : new FormatError(`${what} is damaged`, { cause });
  }
}

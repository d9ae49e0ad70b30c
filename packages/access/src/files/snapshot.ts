import { readFileSync, statSync } from "node:fs";

/** No parser takes a larger file, so it is not worth the memory to compare. */
const COMPARED_BYTES_MAX = 128 * 1024 * 1024;
const [LF, CR, CLOSING_BRACE] = Buffer.from("\n\r}");

/** By path, a text that changes whenever the file does. */
export type Stamps = ReadonlyMap<string, string>;

/** The stamp of any pipe. Its times change as it is written, which is no reason to read it again. */
export const PIPE = "pipe";

/** Follows symlinks, so a swap of one above the file changes the stamp too. */
export function stampOf(path: string): string {
  try {
    const stats = statSync(path);
    const { ino, size, mtimeMs, ctimeMs } = stats;
    return stats.isFIFO() ? PIPE : [ino, size, mtimeMs, ctimeMs].join();
  } catch (error) {
    return String((error as NodeJS.ErrnoException).code);
  }
}

export function areSame(a: Stamps, b: Stamps): boolean {
  return a.size === b.size && [...a].every(([path, stamp]) => b.get(path) === stamp);
}

/** What some files held when they were last adopted, to judge their next version by. */
export class Snapshot {
  readonly #contents = new Map<string, Buffer | undefined>();

  constructor(
    private readonly stamps: Stamps,
    earlier?: Snapshot,
  ) {
    for (const [path, stamp] of stamps) {
      const isKnown = earlier !== undefined && earlier.stamps.get(path) === stamp;
      this.#contents.set(path, isKnown ? earlier.#contents.get(path) : contentsOf(path));
    }
  }

  /** Whether the files look as they would if their writer had stopped half way. */
  looksUnfinished(now: Stamps): boolean {
    if ([...this.stamps.keys()].some((path) => !now.has(path))) return true;
    return [...now].some(([path, stamp]) => {
      const before = this.stamps.get(path);
      const isInPlace = before !== undefined && inodeIn(before) === inodeIn(stamp);
      return stamp !== before && looksCut(contentsOf(path), this.#contents.get(path), isInPlace);
    });
  }
}

const inodeIn = (stamp: string): string | undefined => stamp.split(",")[0];

function looksCut(
  now: Buffer | undefined,
  before: Buffer | undefined,
  isInPlace: boolean,
): boolean {
  if (now === undefined || now.length === 0) return true;
  if (before === undefined) return false;
  // A writer that never ends its last line gives nothing away by leaving it open again.
  if (endsWhole(before) && !endsWhole(now)) return true;
  if (now.length < before.length && now.equals(before.subarray(0, now.length))) return true;
  // An edit near the top hides that the rest is a prefix, but the old ending is still missing.
  const [oldLines, lines] = [linesIn(before), linesIn(now)];
  if (lines.length < oldLines.length) return lines.at(-1) !== oldLines.at(-1);
  return isInPlace && !lines.slice(oldLines.length - 1).includes(oldLines.at(-1)!);
}

const linesIn = (bytes: Buffer): string[] => bytes.toString("latin1").trimEnd().split("\n");

/** Programs that write JSON often leave out the last line end. */
function endsWhole(bytes: Buffer): boolean {
  return [LF, CR, CLOSING_BRACE].includes(bytes.at(-1));
}

function contentsOf(path: string): Buffer | undefined {
  try {
    const stats = statSync(path);
    // Reading a pipe would take its bytes from the parser, or wait for ever.
    return stats.isFile() && stats.size <= COMPARED_BYTES_MAX ? readFileSync(path) : undefined;
  } catch {
    return undefined;
  }
}

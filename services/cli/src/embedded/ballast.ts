// A file that only takes room, and gives it up when the disk fills. That lets the broker start, and
// lets subscribers return and empty their inboxes, which takes a few writes before it frees any.
import { randomBytes } from "node:crypto";
import { appendFileSync, statfsSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";

const BYTES_MAX = 32 * 2 ** 20;
const DISK_SHARE = 1 / 8;
/** It is given up a slice at a time, since whatever filled the disk may take each one too. */
const SLICES = 8;
/** It grows only while this many slices are free, so that growing never makes the disk low. */
const SPARE_SLICES = 3;

export interface Space {
  readonly totalBytes: number;
  readonly freeBytes: number;
}

export class Ballast {
  private readonly path: string;

  constructor(
    folder: string,
    private readonly readSpace = (): Space => spaceOf(folder),
  ) {
    this.path = join(folder, "ballast");
  }

  /** True from when the disk first runs low until it has room to spare. */
  get isSpent(): boolean {
    return this.bytes < wholeBytesOf(this.readSpace());
  }

  /** Whether a server that had stopped for lack of room could do something now. */
  get hasRoom(): boolean {
    const space = this.readSpace();
    return space.freeBytes >= wholeBytesOf(space) / SLICES / 2;
  }

  /** Call often. Half is kept back, for starting. */
  adjust(): void {
    this.keepSliceFree(wholeBytesOf(this.readSpace()) / 2);
  }

  /** Half of what is left is kept back, for the start after this one. */
  makeRoomToStart(): void {
    this.keepSliceFree(Math.floor(this.bytes / 2));
  }

  private get bytes(): number {
    return statSync(this.path, { throwIfNoEntry: false })?.size ?? 0;
  }

  private keepSliceFree(bytesMin: number): void {
    const space = this.readSpace();
    const wholeBytes = wholeBytesOf(space);
    const sliceBytes = wholeBytes / SLICES;
    const { bytes } = this;
    if (space.freeBytes < sliceBytes && bytes > bytesMin)
      return truncateSync(this.path, Math.max(bytes - sliceBytes, bytesMin));
    const spareBytes = space.freeBytes - (SPARE_SLICES - 1) * sliceBytes;
    if (bytes >= wholeBytes || spareBytes < sliceBytes) return;
    try {
      // Random, or a file system that compresses would keep no room for it.
      const more = randomBytes(Math.min(wholeBytes - bytes, spareBytes));
      appendFileSync(this.path, more, { mode: 0o600 });
    } catch (error) {
      if (!["ENOSPC", "EDQUOT"].includes((error as NodeJS.ErrnoException).code!)) throw error;
    }
  }
}

/** A power of two, since some file systems' totals waver. */
function wholeBytesOf({ totalBytes }: Space): number {
  return Math.min(2 ** Math.floor(Math.log2(totalBytes * DISK_SHARE)), BYTES_MAX);
}

function spaceOf(folder: string): Space {
  const { blocks, bavail, bsize } = statfsSync(folder);
  return { totalBytes: blocks * bsize, freeBytes: bavail * bsize };
}

import type { Scope } from "@dunlin/runtime";
import { memoryBytesOf, RecordCache } from "@dunlin/store";
import type { ServedPartition } from "./served.ts";

const CACHE_SHARE = 1 / 16;
const CACHE_BYTES_MAX = 32 * 1024 * 1024;

/** Keeps a matcher's partitions within `max-matcher-memory`. */
export class Memory {
  readonly cache: RecordCache;
  private wasFull = false;

  constructor(
    private readonly scope: Scope,
    readonly bytesMax: number,
    private readonly served: ReadonlyMap<number, ServedPartition>,
  ) {
    this.cache = new RecordCache(Math.min(bytesMax * CACHE_SHARE, CACHE_BYTES_MAX));
  }

  /** An estimate. The cache has a bound of its own. */
  get bytes(): number {
    let bytes = 0;
    for (const { partition } of this.served.values()) bytes += memoryBytesOf(partition.state);
    return bytes;
  }

  hasRoom(): boolean {
    const { bytes, scope } = this;
    const isFull = bytes >= this.bytesMax;
    if (isFull && !this.wasFull)
      scope.log.warn(
        { bytes },
        "this matcher is at max-matcher-memory, so what needs more is refused",
      );
    else if (this.wasFull && !isFull) scope.log.info({ bytes }, "this matcher has memory again");
    this.wasFull = isFull;
    return !isFull;
  }
}

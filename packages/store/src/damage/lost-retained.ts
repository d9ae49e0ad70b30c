import { isDamage } from "@dunlin/wire";
import type { Entry, Stream } from "../ports.ts";
import { decodeRetained } from "../retained.ts";
import type { RetainedTopics } from "../state/retained-topics.ts";

/** Enough to keep the alarm up while an operator puts them right. `dunlin store check` lists them all. */
const REMEMBERED_MAX = 64;

/** Undefined if the value is missing or damaged. */
export function readRetained(
  entry: Entry | undefined,
): ReturnType<typeof decodeRetained> | undefined {
  try {
    return entry && decodeRetained(entry.key, entry.value);
  } catch (error) {
    if (!isDamage(error)) throw error;
    return undefined;
  }
}

/** The revision of a topic whose value only the bucket has. */
export function revisionInBucket(
  { byKey, unwritten }: RetainedTopics,
  key: string,
): number | undefined {
  return unwritten.values.has(key) ? undefined : byKey.get(key)?.revision;
}

/** A partition's retained topics whose values have been looked for in the bucket in vain. */
export class LostRetained {
  /** By key, the revision that is lost. */
  private readonly revisions = new Map<string, number>();

  constructor(
    private readonly topics: RetainedTopics,
    private readonly bucket: Pick<Stream, "get">,
  ) {}

  /** One that has since been replaced or cleared does not count. */
  get count(): number {
    for (const [key, revision] of this.revisions) {
      if (revisionInBucket(this.topics, key) !== revision) this.revisions.delete(key);
    }
    return this.revisions.size;
  }

  /** For a key that a reader could not get. It may only have been cleared meanwhile. */
  async check(key: string): Promise<void> {
    const revision = revisionInBucket(this.topics, key);
    if (revision === undefined) return;
    if (readRetained(await this.bucket.get(key)) !== undefined) this.revisions.delete(key);
    else if (this.count < REMEMBERED_MAX) this.revisions.set(key, revision);
  }

  async retry(): Promise<void> {
    for (const key of [...this.revisions.keys()]) await this.check(key);
  }
}

import { coalesced } from "@dunlin/runtime";
import { FormatError, isDamage } from "@dunlin/wire";
import type { Log } from "../ports.ts";
import { hashOf, mayHold } from "./key-filter.ts";
import { mergeRuns, type Gap, type PageReader } from "./merge.ts";
import { PageCache } from "./page-cache.ts";
import {
  bodyOf,
  decodeHead,
  decodeIndex,
  EMPTY_HEAD,
  HEAD_KEY,
  placeOf,
  REMOVED,
  valueIn,
  type Head,
  type Index,
  type Row,
} from "./pages.ts";

const BLOCK_CACHE_BYTES = 16 * 1024 * 1024;
/** As they are stored, which is about half of what they take in memory. Enough for 2 million keys. */
const INDEX_CACHE_BYTES = 12 * 1024 * 1024;

export type TableLog = Pick<Log, "name" | "get" | "at">;

/** Reads values by key from a stream of sorted runs. Its memory is a cache of pages, whatever they hold. */
export class Table implements PageReader {
  head = EMPTY_HEAD;
  /** The head's. */
  revision = 0;
  /** How many pages have been asked of the stream. */
  readCount = 0;
  private caches = this.newCaches();

  constructor(private readonly log: TableLog) {}

  get cacheBytes(): number {
    return this.caches.blocks.bytes + this.caches.indexes.bytes;
  }

  /** Afterwards, reads see all that was committed before the call. */
  readonly refresh = coalesced(async (): Promise<void> => {
    const entry = await this.log.get(HEAD_KEY);
    if (entry === undefined) return;
    const what = `the head of ${this.log.name}`;
    this.adopt(decodeHead(bodyOf(entry.value, what), what), entry.revision);
  });

  adopt(head: Head, revision: number): void {
    if (head.id !== this.head.id) this.caches = this.newCaches();
    else if (revision <= this.revision) return;
    [this.head, this.revision] = [head, revision];
  }

  async get(key: string): Promise<string | undefined> {
    for (;;) {
      const { head } = this;
      try {
        return await this.find(head, key);
      } catch (error) {
        await this.moveOnFrom(head, error);
      }
    }
  }

  /** In order, the rows whose keys have a prefix and come after `after`. A commit may show midway. */
  async *range(prefix: string, after = prefix): AsyncGenerator<Row[]> {
    for (;;) {
      const { head } = this;
      try {
        for await (const rows of mergeRuns(this, head.runs, { after })) {
          const within = rows.filter(([key]) => key.startsWith(prefix));
          after = rows.at(-1)![0];
          yield within.filter(([, value]) => value !== REMOVED);
          if (within.length < rows.length) return;
        }
        return;
      } catch (error) {
        await this.moveOnFrom(head, error);
      }
    }
  }

  /** Every row of one commit, but for those that damage may have changed or removed. */
  async *whatIsLeft(onGap: (gap: Gap) => void): AsyncGenerator<Row[]> {
    for await (const rows of mergeRuns(this, this.head.runs, { after: "", onGap }))
      yield rows.filter(([, value]) => value !== REMOVED);
  }

  async index(revision: number): Promise<Index> {
    return this.caches.indexes.get(revision) ?? this.caches.indexes.load(revision);
  }

  /** Past the cache, which one listing or merge would empty. */
  async block(revision: number): Promise<Buffer> {
    this.readCount++;
    const entry = await this.log.at(revision);
    if (entry === undefined) throw new FormatError(`${this.describe(revision)} is missing`);
    return bodyOf(entry.value, this.describe(revision));
  }

  private async find({ runs }: Head, key: string): Promise<string | undefined> {
    const { indexes, blocks } = this.caches;
    const hash = hashOf(key);
    for (const run of runs) {
      const indexAt = run.indexes[placeOf(run.indexes, key)]?.[1];
      if (indexAt === undefined) continue;
      const index = indexes.get(indexAt) ?? (await indexes.load(indexAt));
      const [, blockAt, filter] = index[placeOf(index, key)]!;
      if (!mayHold(filter, hash)) continue;
      const value = valueIn(blocks.get(blockAt) ?? (await blocks.load(blockAt)), key);
      if (value !== undefined) return value === REMOVED ? undefined : value;
    }
    return undefined;
  }

  /** A page is trimmed once a newer head does without it. If there is none, the page is lost. */
  private async moveOnFrom(head: Head, error: unknown): Promise<void> {
    if (!isDamage(error)) throw error;
    await this.refresh();
    if (this.head === head) throw error;
  }

  private newCaches(): { blocks: PageCache<Buffer>; indexes: PageCache<Index> } {
    return {
      blocks: new PageCache(BLOCK_CACHE_BYTES, async (revision) => {
        const page = await this.block(revision);
        return { page, bytes: page.buffer.byteLength };
      }),
      indexes: new PageCache(INDEX_CACHE_BYTES, async (revision) => {
        const body = await this.block(revision);
        return { page: decodeIndex(body, this.describe(revision)), bytes: body.length };
      }),
    };
  }

  private describe(revision: number): string {
    return `page ${revision} of ${this.log.name}`;
  }
}

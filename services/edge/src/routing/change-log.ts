import { FilterTrie } from "@dunlin/topic";
import type { ScopedFilter } from "@dunlin/wire";

const GENERATION_BYTES_MAX = 8 * 1024 * 1024;
const NODE_BYTES = 100;

/**
 * Recently changed filters. A cached topic is checked against them when next used, so a change
 * costs the same however many topics are cached, and invalidates only those that it matches.
 */
export class ChangeLog {
  version = 0;
  private recent = new FilterTrie<number>();
  private older = new FilterTrie<number>();
  private recentTextBytes = 0;
  private recentSince = 0;
  private olderSince = 0;

  constructor(private readonly generationBytesMax = GENERATION_BYTES_MAX) {}

  record(filters: readonly ScopedFilter[]): void {
    for (const [tenant, filter] of filters) {
      if (this.recent.nodeCount * NODE_BYTES + this.recentTextBytes > this.generationBytesMax) {
        this.forgetOlder();
      }
      const { nodeCount } = this.recent;
      this.recent.set(tenant, filter, ++this.version);
      if (this.recent.nodeCount > nodeCount) this.recentTextBytes += filter.length;
    }
  }

  /** Whether a filter that matches the topic may have changed since that version. */
  affects(tenant: string, topic: string, sinceVersion: number): boolean {
    if (sinceVersion === this.version) return false;
    if (sinceVersion < this.olderSince) return true;
    const hasNewer = (trie: FilterTrie<number>): boolean =>
      trie.match(tenant, topic).some((version) => version > sinceVersion);
    return hasNewer(this.recent) || (sinceVersion < this.recentSince && hasNewer(this.older));
  }

  /** Every topic counts as changed, and the log is empty again. */
  invalidateAll(): void {
    this.version++;
    this.forgetOlder();
    this.forgetOlder();
  }

  private forgetOlder(): void {
    this.older = this.recent;
    this.olderSince = this.recentSince;
    this.recent = new FilterTrie();
    this.recentSince = this.version;
    this.recentTextBytes = 0;
  }
}

/** Pages by revision. Those unused for longest go first. */
export class PageCache<Page> {
  bytes = 0;
  private readonly kept = new Map<number, { page: Page; bytes: number }>();
  private readonly loading = new Map<number, Promise<Page>>();

  constructor(
    private readonly bytesMax: number,
    private readonly read: (revision: number) => Promise<{ page: Page; bytes: number }>,
  ) {}

  get(revision: number): Page | undefined {
    const found = this.kept.get(revision);
    if (found === undefined) return undefined;
    this.kept.delete(revision);
    this.kept.set(revision, found);
    return found.page;
  }

  /** Callers that want the same page share one read. */
  load(revision: number): Promise<Page> {
    let loaded = this.loading.get(revision);
    if (loaded === undefined) {
      loaded = this.keep(revision).finally(() => this.loading.delete(revision));
      this.loading.set(revision, loaded);
    }
    return loaded;
  }

  private async keep(revision: number): Promise<Page> {
    const found = await this.read(revision);
    this.kept.set(revision, found);
    this.bytes += found.bytes;
    for (const [oldest, { bytes }] of this.kept) {
      if (this.bytes <= this.bytesMax) break;
      this.kept.delete(oldest);
      this.bytes -= bytes;
    }
    return found.page;
  }
}

import { coalesced, type Scope } from "@dunlin/runtime";
import type { Log } from "./ports.ts";

/** A purge costs the server a search, which pays only when it replaces this many erasures. */
const PURGE_BATCHES_MIN = 16;

/** Deletes the batches that a reader has passed, once no stored checkpoint needs them. */
export class SpentBatches {
  /** Whether the next deletion should also remove what an earlier reader left behind. */
  hasLeftovers = false;
  /** Batches that have been read to their end, and those of them that may be deleted. */
  private passed: number[] = [];
  private spent: number[] = [];
  private spentBefore = 0;

  constructor(
    private readonly scope: Scope,
    private readonly stream: Log,
    private readonly inbox: string,
  ) {}

  /** Call in order of revision. */
  pass(revision: number): void {
    if (revision !== this.passed.at(-1)) this.passed.push(revision);
  }

  /** Given what a checkpoint needs, returns what to call once it is stored. */
  allBut(needed: ReadonlySet<number>, floorRevision: number): () => void {
    const spent = new Set(this.passed.filter((revision) => !needed.has(revision)));
    return () => {
      this.passed = this.passed.filter((revision) => !spent.has(revision));
      this.spent = this.spent.concat([...spent]);
      this.spentBefore = floorRevision;
      this.scope.spawn(this.delete());
    };
  }

  readonly delete = coalesced(async (): Promise<void> => {
    const { spentBefore, stream } = this;
    let spent = this.spent.splice(0);
    const beyond = spent.filter((revision) => revision >= spentBefore);
    const isWorthPurging = this.hasLeftovers || spent.length - beyond.length >= PURGE_BATCHES_MIN;
    if (isWorthPurging && spentBefore > 0) {
      this.hasLeftovers = false;
      await stream.purge(this.inbox, spentBefore);
      spent = beyond;
    }
    for (const revision of spent) await stream.erase(revision);
  });
}

import type { Scope } from "@dunlin/runtime";
import type { Usage } from "@dunlin/store";

/** A leader that is cut off steps down after 10 s with no quorum, which it checks every 10 s. */
const DEPOSED_LEADER_MS = 20_000;
const RETRY_MS = 100;

/**
 * How far a stream is known to have come. An answer that falls short of that can mean that entries
 * are lost. But a deposed leader also answers so until it steps down, and must not be believed.
 */
export class KnownEnd {
  private revision = 0;

  constructor(
    private readonly scope: Scope,
    private readonly readUsage: () => Promise<Usage>,
  ) {}

  reached(revision: number): void {
    this.revision = Math.max(this.revision, revision);
  }

  async usage(): Promise<Usage> {
    const known = this.revision;
    const usage = await this.confirm(this.readUsage, ({ lastRevision }) => lastRevision < known);
    if (usage.lastRevision < known) this.revision = usage.lastRevision;
    else this.reached(usage.lastRevision);
    return usage;
  }

  /** `read` finds the first entry from a revision on, whatever its key. */
  firstFrom<T>(revision: number, read: () => Promise<T | undefined>): Promise<T | undefined> {
    const isExpected = Math.max(revision, 1) <= this.revision;
    return this.confirm(read, (entry) => isExpected && entry === undefined);
  }

  private async confirm<T>(ask: () => Promise<T>, isBehind: (answer: T) => boolean): Promise<T> {
    const { scope } = this;
    let answer = await ask();
    if (!isBehind(answer) || (await this.readUsage()).replicas === 1) return answer;
    const untilMs = scope.clock.monotonicMs() + DEPOSED_LEADER_MS;
    while (isBehind(answer) && scope.clock.monotonicMs() < untilMs) {
      await scope.sleep(RETRY_MS);
      answer = await ask();
    }
    return answer;
  }
}

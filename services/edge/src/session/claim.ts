import { deferred, type Deferred } from "@dunlin/runtime";
import { insist, TooLarge, type Records, type SessionRecord } from "@dunlin/store";
import type { ReleaseCause } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";

/** Someone else has written our session's record, which they do only when we are taken for dead. */
export class ClaimLost extends Error {
  override readonly name = "ClaimLost";
  override readonly message = "the session has another owner";
}

/** The right to change one session's record, won and kept by compare-and-set (P5). */
export class Claim {
  record!: SessionRecord;
  revision = 0;
  /** Set if the final state was too large to store, so that an older checkpoint stands. */
  hasLostState = false;
  /** Whether a connection has it, or is about to. */
  isInUse = false;
  private isReleased = false;
  private released: Deferred<void> | undefined;

  constructor(
    private readonly cluster: Cluster,
    private readonly records: Records<SessionRecord>,
    readonly sessionKey: string,
    readonly number: number,
    private readonly onRelease: (cause: ReleaseCause) => void,
  ) {}

  /** False if the record has moved on from that revision. */
  async take(record: SessionRecord, revision: number): Promise<boolean> {
    this.revision = revision;
    return this.compareAndSet(this.owned(record));
  }

  async write(record: SessionRecord): Promise<void> {
    if (!(await this.insist(this.owned(record)))) throw new ClaimLost();
  }

  /** A conflict is no failure here: our write may have landed, and the next owner's after it. */
  async writeUnowned(record: SessionRecord): Promise<void> {
    try {
      await this.insist({ ...record, owner: undefined });
    } catch (error) {
      if (!(error instanceof TooLarge)) throw error;
      this.hasLostState = true;
      await this.insist({ ...record, owner: undefined, state: this.record.state });
    }
  }

  erase(): Promise<void> {
    return this.records.erase(this.revision);
  }

  /** Asks the holder to let go, and resolves when it has. */
  async release(cause: ReleaseCause): Promise<void> {
    this.onRelease(cause);
    await this.whenReleased();
  }

  async whenReleased(): Promise<void> {
    if (!this.isReleased) await (this.released ??= deferred()).promise;
  }

  markReleased(): void {
    this.isReleased = true;
    this.released?.resolve();
  }

  private owned(record: SessionRecord): SessionRecord {
    const { id, membership } = this.cluster;
    const owner = { edge: id, rosterRevision: membership.revision, claim: this.number };
    return { ...record, owner };
  }

  private async compareAndSet(record: SessionRecord): Promise<boolean> {
    const revision = await this.records.compareAndSet(this.sessionKey, record, this.revision);
    if (revision === undefined) return false;
    this.revision = revision;
    this.record = record;
    return true;
  }

  /** Retries while the store is full, since giving up would leave the record owned for good. */
  private insist(record: SessionRecord): Promise<boolean> {
    return insist(this.cluster.scope, () => this.compareAndSet(record));
  }
}

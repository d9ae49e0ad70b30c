import type { PartitionLink } from "@dunlin/cluster";
import { deferred, type Deferred } from "@dunlin/runtime";
import { StoreRefusal } from "@dunlin/store";
import { NEW_INBOX, Status, type Drop, type ReleaseCause, type SessionRecord } from "@dunlin/wire";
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
  /** The messages that were in an inbox which one of our writes ended. */
  lostCount = 0;
  /** What the store had tallied for the inbox that we found. */
  foundDrops: readonly Drop[] | undefined;
  /** Whether a connection has it, or is about to. */
  isInUse = false;
  private isReleased = false;
  private released: Deferred<void> | undefined;

  constructor(
    private readonly cluster: Cluster,
    private readonly partition: Pick<PartitionLink, "command">,
    readonly sessionKey: string,
    readonly number: number,
    private readonly onRelease: (cause: ReleaseCause) => void,
  ) {}

  /** False if the record has moved on from that revision. */
  async take(record: SessionRecord, revision: number): Promise<boolean> {
    this.revision = revision;
    return this.compareAndSet(this.owned(record));
  }

  write(record: SessionRecord): Promise<void> {
    return this.replace(this.owned(record));
  }

  writeUnowned(record: SessionRecord): Promise<void> {
    return this.replace({ ...record, owner: undefined });
  }

  /** Ends the session, with its subscriptions and its inbox. */
  erase(): Promise<void> {
    return this.replace(null);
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

  private async replace(record: SessionRecord | null): Promise<void> {
    if (!(await this.compareAndSet(record))) throw new ClaimLost();
  }

  private async compareAndSet(record: SessionRecord | null): Promise<boolean> {
    const command = {
      name: "saveSession",
      key: this.sessionKey,
      revision: this.revision,
      record,
    } as const;
    const { status, revision, count } = await this.partition.command(command);
    if (status === Status.Refused) throw new StoreRefusal("there is no room to store the session");
    if (status === Status.Stale) return false;
    this.revision = revision;
    this.lostCount += count;
    if (record === null) return true;
    const { state } = record;
    this.record =
      state?.inbox === NEW_INBOX ? { ...record, state: { ...state, inbox: revision } } : record;
    return true;
  }
}

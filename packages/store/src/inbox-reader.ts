import type { QoS } from "@dunlin/protocol";
import { Queue, type Scope } from "@dunlin/runtime";
import { FormatError } from "@dunlin/wire";
import { BatchFetcher } from "./batch-fetcher.ts";
import { decodeStoredBatch, type InboxEntry } from "./inbox-batch.ts";
import type { Entry, Log } from "./ports.ts";
import type { Assignee, InboxProgress } from "./schemas.ts";
import { SeenOrigins } from "./seen-origins.ts";
import { SpentBatches } from "./spent-batches.ts";

/** The next batch is fetched when fewer messages, and fewer bytes, than this are at hand. */
const READ_AHEAD_MESSAGES = 256;
const READ_AHEAD_BYTES = 128 * 1024;

/** A message that has been taken from an inbox and is not finished. */
export interface OpenItem {
  readonly index: number;
  readonly revision: number;
  readonly offset: number;
  readonly qos: QoS;
  stage: "sent" | "released" | Assignee;
}

export interface Taken {
  readonly item: OpenItem;
  /** Undefined if an overflow has dropped the message since an earlier reader took it. */
  readonly entry: InboxEntry | undefined;
  readonly wasSent: "yes" | "maybe" | "no";
}

export interface Checkpoint {
  readonly progress: InboxProgress;
  /** Call once the progress is stored. It lets go of what that progress no longer needs. */
  onSaved(): void;
}

export interface InboxListener {
  onReadable(): void;
  onUnreadable(error: FormatError): void;
}

export interface IndexGate {
  /** Whether the next message may have this index now. */
  mayUse(index: number): boolean;
}

interface Unread {
  readonly entry: InboxEntry;
  readonly revision: number;
  readonly offset: number;
  readonly isLast: boolean;
}

/**
 * The one reader of an inbox. It gives first what an earlier reader left unfinished, then the
 * rest in order. A message's index depends only on the inbox, so it is the same after a crash.
 */
export class InboxReader {
  /** No stored checkpoint will ever take up an index below this. */
  savedFloorIndex: number;
  bytesAtHand = 0;
  private readonly open = new Map<number, OpenItem>();
  private readonly toReopen = new Queue<OpenItem>();
  private readonly reopened = new Queue<Taken>();
  private readonly unread = new Queue<Unread>();
  private readonly head: { revision: number; offset: number; index: number };
  private readonly unsureThrough: number;
  private seen: SeenOrigins | undefined;
  private readonly spent: SpentBatches;

  private readonly fetcher: BatchFetcher;
  private nextRevision: number;
  /** The last batch that we have been told of. */
  knownRevision = 0;
  private mayHaveMore = true;
  private isFetching = false;
  private isResting = false;
  private isStopped = false;

  constructor(
    private readonly scope: Scope,
    private readonly stream: Log,
    readonly inbox: string,
    progress: InboxProgress,
    private readonly listener: InboxListener,
  ) {
    this.head = { revision: progress.revision, offset: progress.offset, index: progress.index };
    this.fetcher = new BatchFetcher(stream, inbox);
    this.spent = new SpentBatches(scope, stream, inbox);
    this.nextRevision = progress.revision;
    this.unsureThrough = progress.unsureThrough;
    // A reader that died may not have deleted what it had finished.
    if (progress.unsureThrough > 0) this.sweepLeftovers();
    if (progress.seen.length > 0) this.seen = new SeenOrigins(progress.seen);
    for (const [index, revision, offset, qos, stage] of progress.open) {
      const item = { index, revision, offset, qos, stage };
      this.open.set(index, item);
      this.toReopen.push(item);
      if (revision < progress.revision) this.spent.pass(revision);
    }
    this.savedFloorIndex = this.floor.index;
  }

  /** Every batch before this revision has been taken. */
  get headRevision(): number {
    return this.head.revision;
  }

  /** Where the oldest unfinished message is. */
  get floor(): { readonly index: number; readonly revision: number } {
    return this.open.values().next().value ?? this.head;
  }

  get openCount(): number {
    return this.open.size;
  }

  get hasResends(): boolean {
    return this.toReopen.length + this.reopened.length > 0;
  }

  get isCaughtUp(): boolean {
    return (
      !this.isFetching && !this.hasMoreStored && this.unread.length + this.reopened.length === 0
    );
  }

  /** Whether all that was stored up to this revision has been taken. */
  hasPassed(revision: number): boolean {
    return this.isCaughtUp || (this.head.revision > revision && !this.hasResends);
  }

  /** Has the next deletion also remove whatever an earlier reader left behind. */
  sweepLeftovers(): void {
    this.spent.hasLeftovers = this.head.revision > 0;
  }

  grew(revision: number): void {
    this.knownRevision = Math.max(this.knownRevision, revision);
    this.fetchSoon();
  }

  /** Call when the inbox may have grown without a notice from its writer. */
  recheck(): void {
    this.mayHaveMore = true;
    this.fetchSoon();
  }

  /** Lets go of what was read ahead, and reads no more until the next `take`. */
  forgetUnread(): void {
    for (const { entry } of this.unread.takeAll()) this.bytesAtHand -= entry.message.size;
    this.nextRevision = this.head.revision;
    this.mayHaveMore = this.isResting = true;
  }

  stop(): void {
    this.isStopped = true;
  }

  /** Undefined if nothing is at hand; the listener hears when there is. */
  take(indexes?: IndexGate): Taken | undefined {
    if (this.isStopped) return undefined;
    this.isResting = false;
    const taken = this.hasResends ? this.reopened.shift() : this.takeUnread(indexes);
    this.bytesAtHand -= taken?.entry?.message.size ?? 0;
    this.fetchSoon();
    return taken;
  }

  /** Gives the next index to no message. Save a checkpoint before the one after it is used. */
  skipIndex(): void {
    this.head.index++;
  }

  openCountsByRevision(): Map<number, number> {
    const counts = new Map<number, number>();
    for (const { revision } of this.open.values())
      counts.set(revision, (counts.get(revision) ?? 0) + 1);
    return counts;
  }

  isOpen(index: number): boolean {
    return this.open.has(index);
  }

  finish(item: OpenItem): void {
    this.open.delete(item.index);
  }

  checkpoint(): Checkpoint {
    const items = [...this.open.values()];
    const { index: floorIndex, revision: floorRevision } = this.floor;
    const letGo = this.spent.allBut(new Set(items.map((item) => item.revision)), floorRevision);
    return {
      progress: {
        revision: this.head.revision,
        offset: this.head.offset,
        index: this.head.index,
        open: items.map((item) => [item.index, item.revision, item.offset, item.qos, item.stage]),
        unsureThrough: this.unsureThrough >= this.head.revision ? this.unsureThrough : 0,
        seen: this.seen?.toStored() ?? [],
      },
      onSaved: () => {
        this.savedFloorIndex = floorIndex;
        letGo();
      },
    };
  }

  /** Resolves when what the saved checkpoints let go of has been deleted. */
  deleteSpent(): Promise<void> {
    return this.spent.delete();
  }

  private takeUnread(indexes: IndexGate | undefined): Taken | undefined {
    while (this.unread.length > 0 && indexes?.mayUse(this.head.index) !== false) {
      const { entry, revision, offset, isLast } = this.unread.shift()!;
      const index = this.head.index++;
      this.head.revision = isLast ? revision + 1 : revision;
      this.head.offset = isLast ? 0 : offset + 1;
      if (isLast) this.spent.pass(revision);
      if (entry.origin !== undefined && !(this.seen ??= new SeenOrigins([])).add(entry.origin)) {
        this.bytesAtHand -= entry.message.size;
        continue;
      }
      const item: OpenItem = { index, revision, offset, qos: entry.qos, stage: "sent" };
      this.open.set(index, item);
      return { item, entry, wasSent: revision <= this.unsureThrough ? "maybe" : "no" };
    }
    return undefined;
  }

  private get hasMoreStored(): boolean {
    const isBehind = this.knownRevision > 0 && this.knownRevision >= this.nextRevision;
    return this.mayHaveMore || isBehind || this.toReopen.length > 0;
  }

  private get shouldFetch(): boolean {
    const atHand = this.unread.length + this.reopened.length;
    const hasRoom = atHand < READ_AHEAD_MESSAGES && this.bytesAtHand < READ_AHEAD_BYTES;
    return hasRoom && this.hasMoreStored && !this.isResting && !this.isStopped;
  }

  private fetchSoon(): void {
    if (this.isFetching || !this.shouldFetch) return;
    this.isFetching = true;
    this.scope.spawn(this.fetch());
  }

  private async fetch(): Promise<void> {
    try {
      await (this.toReopen.length > 0 ? this.fetchReopened() : this.fetchUnread());
    } catch (error) {
      if (!(error instanceof FormatError)) throw error;
      if (!this.isStopped) this.listener.onUnreadable(error);
      return this.stop();
    }
    this.isFetching = false;
    if (!this.isStopped) this.listener.onReadable();
    this.fetchSoon();
  }

  private async fetchReopened(): Promise<void> {
    const { revision } = this.toReopen.peek()!;
    const batch = await this.stream.next(this.inbox, revision);
    const entries = batch?.revision === revision ? decodeStoredBatch(batch, this.inbox) : [];
    while (this.toReopen.peek()?.revision === revision) {
      const item = this.toReopen.shift()!;
      const entry = entries[item.offset];
      this.bytesAtHand += entry?.message.size ?? 0;
      this.reopened.push({ item, entry, wasSent: "yes" });
    }
  }

  private async fetchUnread(): Promise<void> {
    const { mayHaveMore, knownRevision, nextRevision } = this;
    this.mayHaveMore = false;
    const batches = await this.fetcher.fetch(nextRevision);
    if (this.nextRevision !== nextRevision) return; // what came before them has been forgotten
    if (batches.length === 0) {
      if (this.knownRevision === knownRevision) this.knownRevision = 0;
      return;
    }
    this.mayHaveMore ||= mayHaveMore;
    for (const batch of batches) this.load(batch);
    if (!this.hasMoreStored) this.fetcher.rest();
  }

  private load(batch: Entry): void {
    const { revision } = batch;
    const entries = decodeStoredBatch(batch, this.inbox);
    const first = revision === this.head.revision ? this.head.offset : 0;
    for (let offset = first; offset < entries.length; offset++) {
      const entry = entries[offset]!;
      this.bytesAtHand += entry.message.size;
      this.unread.push({ entry, revision, offset, isLast: offset === entries.length - 1 });
    }
    this.nextRevision = revision + 1;
  }
}

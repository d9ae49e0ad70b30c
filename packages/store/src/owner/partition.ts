import type { Scope } from "@dunlin/runtime";
import { RequestReader, type MemberId } from "@dunlin/wire";
import { Cleaner } from "../log/cleaner.ts";
import { Journal } from "../log/journal.ts";
import type { Loader } from "../log/loader.ts";
import { MessageReader } from "../log/message-reader.ts";
import type { RecordCache } from "../log/record-cache.ts";
import type { Bucket, Log } from "../ports.ts";
import type { BucketName } from "../state/entries.ts";
import type { PartitionState, StateListener } from "../state/state.ts";
import { Batch, type BatchDeps } from "./batch.ts";
import { Feeds } from "./feeds.ts";
import { Outputs, type EdgeLinks } from "./outputs.ts";
import { Overflows, type OverflowListener } from "./overflows.ts";
import { WriteBehind } from "./write-behind.ts";

const TICK_MS = 1000;
/** A busy journal is tidied after this many bytes, without waiting for the tick. */
const TIDY_AFTER_BYTES = 2 * 1024 * 1024;

export type PartitionListener = Omit<StateListener, "onInboxRemoved"> & OverflowListener;

export interface PartitionDeps {
  /** It must end before another owner is let in. */
  readonly scope: Scope;
  readonly log: Log;
  readonly buckets: Record<BucketName, Bucket>;
  readonly payloadBytesMax: number;
  readonly cache: RecordCache;
  readonly links: EdgeLinks;
  /** Whether the matcher's memory is within its limit. */
  hasRoom(): boolean;
  /** Whether NATS has lately refused a record. Nothing with a message in it is taken then. */
  isStoreFull?(): boolean;
  onRefused?(): void;
  onFailure(error: unknown): void;
}

/** One partition, while this process is its owner. */
export class Partition implements BatchDeps {
  readonly scope: Scope;
  readonly state: PartitionState;
  readonly reader: MessageReader;
  readonly cleaner: Cleaner;
  readonly outputs: Outputs;
  readonly feeds: Feeds;
  readonly retainedWrites: WriteBehind;
  overflows!: Overflows;
  recordCount = 0;
  writtenBytes = 0;
  private untidyBytes = 0;

  /** Reads the rest of the journal, and fences out every earlier owner. */
  static async takeOver(deps: PartitionDeps, loader: Loader): Promise<Partition> {
    for (;;) {
      await loader.catchUp();
      const onStored = (record: number, bytes: Buffer): void => partition.onStored(record, bytes);
      const journal = new Journal({ ...deps, onStored }, loader);
      const partition = new Partition(deps, journal);
      if (await journal.fence()) return partition;
      await loader.checkEnd();
    }
  }

  private constructor(
    private readonly deps: PartitionDeps,
    readonly journal: Journal,
  ) {
    const { scope, log, cache, links, buckets } = deps;
    this.scope = scope;
    this.state = journal.state;
    this.reader = new MessageReader(log, journal, cache);
    this.cleaner = new Cleaner(scope.clock, log, journal, this.reader);
    this.outputs = new Outputs(journal, links);
    this.feeds = new Feeds(scope, journal, this.reader, this.outputs);
    this.retainedWrites = new WriteBehind(scope, journal, "retained", buckets.retained);
  }

  /** Call before `receive`. */
  serve(listener: PartitionListener): void {
    const { scope, buckets } = this.deps;
    const { journal, feeds, retainedWrites } = this;
    this.state.listener = { ...listener, onInboxRemoved: (inbox) => feeds.remove(inbox) };
    this.overflows = new Overflows(journal, feeds, listener);
    this.forgetDeadEdges();
    const cursorWrites = new WriteBehind(scope, journal, "groups", buckets.groups);
    scope.every(TICK_MS, () => {
      this.overflows.recheck(scope.clock.monotonicMs());
      retainedWrites.start();
      cursorWrites.start();
      this.tidy();
    });
  }

  receive(edge: MemberId, bytes: Buffer): void {
    const { scope, links } = this.deps;
    // Others have gone on without it, and what it asked for must not land behind them (P5).
    if (!links.has(edge)) return;
    const requests = new RequestReader(bytes);
    const room = this.deps.isStoreFull?.() ? "none" : this.deps.hasRoom() ? "enough" : "reserve";
    new Batch(this, edge, requests, room, scope.clock.monotonicMs()).run();
  }

  forgetDeadEdges(): void {
    const isGone = (edge: MemberId): boolean => !this.deps.links.has(edge);
    this.feeds.removeEdges(isGone);
    for (const edge of this.state.edges.keys()) {
      if (isGone(edge)) this.journal.change({ kind: "edgeLeft", edge });
    }
  }

  /** For a value that has expired, or that an operator has removed from the bucket. */
  clearRetained(key: string): void {
    this.journal.entries.retain(key, this.state.revision + 1, Buffer.alloc(0));
    this.journal.apply();
    this.journal.hurry();
  }

  private onStored(record: number, bytes: Buffer): void {
    this.recordCount++;
    this.writtenBytes += bytes.length;
    this.deps.cache.add(this.deps.log.name, record, bytes);
    if ((this.untidyBytes += bytes.length) >= TIDY_AFTER_BYTES) this.tidy();
  }

  private tidy(): void {
    this.untidyBytes = 0;
    this.deps.scope.spawn(this.cleaner.tidy());
  }
}

import { Queue, type Scope } from "@dunlin/runtime";
import {
  RequestReader,
  type Footprint,
  type InboxFate,
  type PartitionQuery,
  type MemberId,
} from "@dunlin/wire";
import { LostRetained } from "../damage/lost-retained.ts";
import { refuseAll } from "../damage/refuse-all.ts";
import { Cleaner, type Leeway } from "../log/cleaner.ts";
import { Journal } from "../log/journal.ts";
import type { Loader, Position } from "../log/loader.ts";
import { MessageReader } from "../log/message-reader.ts";
import type { RecordCache } from "../log/record-cache.ts";
import type { Bucket, Log } from "../ports.ts";
import type { Occupant, Room } from "../room/room.ts";
import type { Space } from "../room/space.ts";
import type { BucketName } from "../state/entries.ts";
import { bucketBytesOf, indexBytesOf, messageBytesOf } from "../state/sizes.ts";
import type { PartitionState, StateListener } from "../state/state.ts";
import { Batch, type BatchDeps } from "./batch.ts";
import { Expiry, type ExpiryListener } from "./expiry.ts";
import { Feeds } from "./feeds.ts";
import { foreseeAppends } from "./foresight.ts";
import { Outputs, type EdgeLinks } from "./outputs.ts";
import { Overflows, type OverflowListener } from "./overflows.ts";
import { Refusals } from "./refusals.ts";
import { Traces, type TraceListener } from "./traces.ts";
import { WriteBehind } from "./write-behind.ts";

const TICK_MS = 1000;
/** A busy journal is tidied after this many bytes, without waiting for the tick. */
const TIDY_AFTER_BYTES = 2 * 1024 * 1024;
/** Batches wait this long for a cleaning to make room. After that, what needs room is refused. */
const ROOM_WAIT_MS_MAX = 3000;
const ROOM_POLL_MS = 2;

export type PartitionListener = Omit<StateListener, "onInboxEnding"> &
  TraceListener &
  OverflowListener &
  ExpiryListener;

export interface PartitionDeps {
  /** It must end before another owner is let in. */
  readonly scope: Scope;
  readonly log: Log;
  readonly buckets: Record<BucketName, Bucket>;
  readonly payloadBytesMax: number;
  readonly cache: RecordCache;
  readonly links: EdgeLinks;
  readonly number: number;
  readonly room: Pick<Room, "add" | "reserve" | "isPressed" | "partBytes">;
  /** Whether NATS has lately refused a record. Nothing with a message in it is taken then. */
  isStoreFull?(): boolean;
  /** Whether there is room only for what cannot be refused without harm, such as a will. */
  isDiskLow?(): boolean;
  onCaughtUp?(): void;
  /** After a StoreRefusal, a new Partition can go on from what is stored, with `unanswered`. */
  onFailure(error: unknown): void;
}

/** One partition, while this process is its owner. */
export class Partition implements BatchDeps, Occupant {
  readonly scope: Scope;
  readonly state: PartitionState;
  readonly reader: MessageReader;
  readonly cleaner: Cleaner;
  readonly outputs: Outputs;
  readonly feeds: Feeds;
  readonly retainedWrites: WriteBehind;
  readonly lostRetained: LostRetained;
  readonly refusals = new Refusals();
  overflows!: Overflows;
  expiry!: Expiry;
  traces!: Traces;
  recordCount = 0;
  writtenBytes = 0;
  private untidyBytes = 0;
  private readonly leeway: Leeway;
  /** Batches that wait for room. The edges' credit bounds them. */
  private readonly waiting = new Queue<[MemberId, Buffer]>();
  private waitedMs = 0;
  /** Batches that have been run, and whose answers wait for a record. */
  private readonly unstored = new Queue<[MemberId, Buffer]>();

  /** Reads the rest of the journal, and fences out every earlier owner, or stalls if it cannot. */
  static async takeOver(
    deps: PartitionDeps,
    loader: Loader,
    wasRefused = false,
  ): Promise<Partition> {
    for (;;) {
      await loader.catchUp();
      const onStored = (record: number, bytes: Buffer): void => partition.onStored(record, bytes);
      const journal = new Journal({ ...deps, onStored }, loader);
      const partition = new Partition(deps, journal);
      const [isFenced] = await Promise.all([
        journal.fenceOrStall(wasRefused),
        partition.cleaner.measure(),
      ]);
      if (isFenced) return partition;
      await loader.checkEnd();
    }
  }

  /** For a damaged journal, in which any write could bury what is left. Do not `serve` it. */
  static async readOnly(deps: PartitionDeps, salvaged: Position): Promise<Partition> {
    const partition = new Partition(deps, new Journal(deps, salvaged), true);
    await partition.cleaner.measure();
    return partition;
  }

  private constructor(
    private readonly deps: PartitionDeps,
    readonly journal: Journal,
    readonly isReadOnly = false,
  ) {
    const { scope, log, cache, links, buckets, room, number } = deps;
    this.leeway = {
      isPressed: () => room.isPressed(number),
      partBytes: () => room.partBytes(number),
    };
    this.scope = scope;
    this.state = journal.state;
    this.reader = new MessageReader(log, journal, cache);
    this.cleaner = new Cleaner(scope.clock, log, journal, this.reader, this.leeway);
    this.lostRetained = new LostRetained(this.state.retained, buckets.retained);
    this.outputs = new Outputs(journal, links);
    this.feeds = new Feeds(scope, journal, this.reader, this.outputs);
    this.retainedWrites = new WriteBehind(
      scope,
      journal,
      "retained",
      buckets.retained,
      this.leeway,
    );
  }

  get footprint(): Footprint {
    const { state, cleaner } = this;
    const { journalBytes, liveBytes, snapshotBytes } = cleaner;
    const backlogBytes = messageBytesOf(state) + indexBytesOf(state);
    return {
      journalBytes,
      liveBytes,
      snapshotBytes,
      backlogBytes,
      unwrittenBytes: state.retained.unwritten.bytes,
      bucketBytes: bucketBytesOf(state),
    };
  }

  /** In the order in which they came. */
  get unanswered(): [MemberId, Buffer][] {
    const all = (queue: Queue<[MemberId, Buffer]>): [MemberId, Buffer][] =>
      Array.from({ length: queue.length }, (_, at) => queue.at(at)!);
    return [...all(this.unstored), ...all(this.waiting)];
  }

  /** Call before `receive`. */
  serve(listener: PartitionListener): void {
    const { scope, buckets, room, number } = this.deps;
    const { journal, feeds, retainedWrites } = this;
    const traces = (this.traces = new Traces(this.state, listener));
    this.state.listener = {
      ...listener,
      onInboxEnding: (inbox) => {
        feeds.remove(inbox);
        traces.onInboxEnding(inbox);
      },
    };
    this.overflows = new Overflows(scope.clock, journal, feeds, traces, listener);
    this.expiry = new Expiry({
      scope,
      journal,
      feeds,
      traces,
      isAlive: (member) => this.deps.links.has(member),
      listener,
    });
    room.add(number, this, scope);
    this.refusals.restore(this.state.edges);
    this.forgetDeadEdges();
    const cursorWrites = new WriteBehind(scope, journal, "groups", buckets.groups, this.leeway);
    scope.every(TICK_MS, () => {
      this.overflows.recheck(scope.clock.monotonicMs());
      if (journal.stall !== undefined) return;
      this.expiry.start();
      retainedWrites.start();
      cursorWrites.start();
      this.tidy();
    });
  }

  receive(edge: MemberId, bytes: Buffer): void {
    if (this.isReadOnly) return this.deps.links.send(edge, refuseAll(bytes));
    this.waiting.push([edge, bytes]);
    if (this.waiting.length === 1) this.runWaiting();
  }

  /** What would become of a message in these inboxes. It waits for room as a batch would. */
  async foreseeAppends(query: PartitionQuery<"foreseeAppends">): Promise<InboxFate[][]> {
    const { scope } = this;
    if (this.isReadOnly) return foreseeAppends(this, undefined, query, 0);
    await scope.waitWhile(() => this.spaceFor(0, true) === "later", ROOM_WAIT_MS_MAX, ROOM_POLL_MS);
    return foreseeAppends(this, this.spaceFor(0, false), query, scope.clock.monotonicMs());
  }

  forgetDeadEdges(): void {
    const isGone = (edge: MemberId): boolean => !this.deps.links.has(edge);
    this.feeds.removeEdges(isGone);
    this.refusals.removeEdges(isGone);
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

  tidy(): void {
    this.untidyBytes = 0;
    if (this.journal.stall === undefined) this.scope.spawn(this.cleaner.tidy());
  }

  private onStored(record: number, bytes: Buffer): void {
    this.recordCount++;
    this.writtenBytes += bytes.length;
    this.deps.cache.add(this.deps.log.name, record, bytes);
    if ((this.untidyBytes += bytes.length) >= TIDY_AFTER_BYTES) this.tidy();
  }

  /** Undefined while NATS refuses records. "later" if there will be more room soon. */
  private spaceFor(bytes: number, mayWait: true): Space | undefined | "later";
  private spaceFor(bytes: number, mayWait: false): Space | undefined;
  private spaceFor(bytes: number, mayWait: boolean): Space | undefined | "later" {
    const { deps } = this;
    if (this.journal.stall !== undefined || deps.isStoreFull?.()) return undefined;
    const space = deps.room.reserve(deps.number, bytes, mayWait);
    if (space === undefined) return "later";
    return deps.isDiskLow?.() ? space.onlyReserve() : space;
  }

  private runWaiting(): void {
    const { scope, links } = this.deps;
    const { journal } = this;
    for (let next; (next = this.waiting.peek()); this.waiting.shift()) {
      const [edge, bytes] = next;
      // Others have gone on without it, and what it asked for must not land behind them (P5).
      if (!links.has(edge)) continue;
      if (journal.isCatchingUp) return this.runLater();
      let space = this.spaceFor(bytes.length, true);
      if (space !== "later") this.waitedMs = 0;
      else if (this.waitedMs < ROOM_WAIT_MS_MAX) return this.runLater();
      else space = this.spaceFor(bytes.length, false);
      new Batch(this, edge, new RequestReader(bytes), space, scope.clock.monotonicMs()).run();
      const record = journal.newest;
      if (record === undefined) continue;
      this.unstored.push(next);
      record.onStored.push(this.forgetStored);
    }
  }

  private readonly forgetStored = (): void => void this.unstored.shift();

  private runLater(): void {
    this.waitedMs += ROOM_POLL_MS;
    this.scope.after(ROOM_POLL_MS, () => {
      try {
        this.runWaiting();
      } catch (error) {
        this.deps.onFailure(error);
      }
    });
  }
}

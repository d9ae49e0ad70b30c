import { ByteWriter } from "@dunlin/protocol";
import { Queue, type Scope, type Timer } from "@dunlin/runtime";
import { randomId } from "@dunlin/wire";
import { StoreRefusal, type Log } from "../ports.ts";
import { applyEntries } from "../state/apply.ts";
import { EntryWriter, type Change } from "../state/entries.ts";
import { snapshotOf } from "../state/snapshot.ts";
import type { PartitionState } from "../state/state.ts";
import { RECORD_COST_BYTES, type Position } from "./loader.ts";
import { encodePiece, MANIFEST_KEY, PIECE_MARGIN_BYTES, RECORD_KEY, RecordKind } from "./record.ts";

/** A record is read back whole for any one of its messages, so it ends at about this size. */
const RECORD_BYTES = 128 * 1024;
/** How long entries for which nobody waits, such as acknowledgements, may wait for a record. */
const LAZY_MS = 1000;
/** What NATS stores with each record: its subject, headers and framing. */
const RECORD_OVERHEAD_BYTES = 160;
const STALLED_RETRY_MS = 500;
/** A full disk may have room for a few bytes in a file's last page, but not for this many. */
const PADDING_BYTES = 16 * 1024;

/** Another writer has added to the journal. */
export class Deposed extends Error {
  override readonly name = "Deposed";
}

/** A record that is not stored yet. */
export class PendingRecord {
  kind: number = RecordKind.Entries;
  bytes: Buffer | undefined;
  readonly onStored: (() => void)[] = [];

  constructor(readonly sequence: number) {}
}

export interface JournalOptions {
  readonly scope: Scope;
  readonly log: Log;
  readonly payloadBytesMax: number;
  /** Hears of each record of entries once it is stored, before anyone who waits for it. */
  onStored?(record: number, bytes: Buffer): void;
  /** A stall is over, and everything is stored. */
  onCaughtUp?(): void;
  /** The journal has stopped for good, as at a StoreRefusal. Its state is then ahead of what is stored. */
  onFailure(error: unknown): void;
}

/**
 * Writes a partition's journal, by group commit: one record is in flight, and all the entries that
 * come meanwhile go into the next. Entries change the state at once. Whatever shows that state to
 * others must wait for `barrier`.
 */
export class Journal {
  readonly state: PartitionState;
  /** Write entries here, then call `apply`. */
  readonly entries = new EntryWriter();
  /** The last unstored record for which somebody waits. */
  barrier: PendingRecord | undefined;
  storedThrough: number;
  tailBytes: number;
  /** What this writer has added to the stream. */
  storedBytes = 0;
  /** Why NATS refused the fence. Until it has taken that and all since, nothing waits for a record. */
  stall: string | undefined;
  /** Set while a stalled journal's records are being taken. More entries would put off its end. */
  isCatchingUp = false;
  private readonly name: string;
  private readonly sealed = new Queue<PendingRecord>();
  private open: PendingRecord;
  private appliedBytes = 0;
  private sealedBytes = 0;
  private isWriting = false;
  private appending: Promise<boolean> | undefined;
  private lazyTimer: Timer | undefined;

  constructor(
    private readonly options: JournalOptions,
    { state, lastSequence, tailBytes }: Position,
  ) {
    [this.state, this.storedThrough, this.tailBytes] = [state, lastSequence, tailBytes];
    this.open = new PendingRecord(lastSequence + 1);
    this.name = randomId(options.scope.random);
    options.scope.onEnd(() => this.lazyTimer?.cancel());
  }

  /** What it has added, and is about to. */
  get producedBytes(): number {
    return this.sealedBytes + this.appliedBytes;
  }

  /** The last record that has entries and is not stored, unless the journal is stalled. */
  get newest(): PendingRecord | undefined {
    if (this.stall !== undefined) return undefined;
    if (this.appliedBytes > 0) return this.open;
    return this.sealed.length > 0 ? this.sealed.at(this.sealed.length - 1) : undefined;
  }

  /**
   * Adds an empty record, after which no earlier writer's append can succeed. Call it first. False
   * if the journal has grown since it was loaded.
   */
  async fence(paddingBytes = 0): Promise<boolean> {
    const record = this.open;
    if (paddingBytes > 0) record.kind = RecordKind.Padding;
    record.bytes = Buffer.alloc(this.paddingOf(paddingBytes));
    this.open = new PendingRecord(record.sequence + 1);
    return this.write(record);
  }

  /**
   * A fence for a store that may be full. If NATS refuses it, the journal is stalled: it goes on in
   * memory, and keeps trying. `needsProof` makes the fence so large that it shows there is room.
   */
  async fenceOrStall(needsProof: boolean): Promise<boolean> {
    const record = this.open;
    try {
      return await this.fence(needsProof ? PADDING_BYTES : 0);
    } catch (error) {
      if (!(error instanceof StoreRefusal)) throw error;
      this.stall = error.message;
      this.open = record;
      record.kind = RecordKind.Padding;
      this.enqueue(Buffer.alloc(this.paddingOf(PADDING_BYTES)));
      return true;
    }
  }

  isStored(record: number): boolean {
    return record < (this.sealed.peek() ?? this.open).sequence;
  }

  apply(): void {
    const { bytes } = this.entries;
    const reader = bytes.readerFrom(this.appliedBytes);
    this.appliedBytes = bytes.size;
    applyEntries(this.state, reader, this.open.sequence);
    this.lazyTimer ??= this.options.scope.after(LAZY_MS, () => this.hurry());
  }

  change(change: Change): void {
    this.entries.change(change);
    this.apply();
  }

  /** Call between entries that need not be stored together. */
  sealIfFull(): void {
    if (this.appliedBytes >= RECORD_BYTES) this.seal();
  }

  /** Has all entries so far stored as soon as can be, and moves the barrier to them. */
  hurry(): void {
    this.barrier = this.newest;
    if (this.barrier !== undefined) this.startWriting();
  }

  /** Resolves when the barrier, as it is now, has been stored. Never, if the journal stops first. */
  settled(): Promise<void> {
    return whenStored(this.barrier);
  }

  /** For a journal whose scope has ended. Resolves when `storedThrough` is final. */
  async stopped(): Promise<void> {
    await this.appending?.catch(() => {});
  }

  /** Resolves when all entries so far are stored. */
  flushed(): Promise<void> {
    this.hurry();
    return this.settled();
  }

  /** Stores the state as it is now, between other records. It counts once `complete` has resolved. */
  async writeSnapshot(): Promise<{
    coveredThrough: number;
    bytes: number;
    complete(): Promise<void>;
  }> {
    this.seal();
    const coveredThrough = this.open.sequence - 1;
    const parts = snapshotOf(this.state);
    this.tailBytes = 0;
    let bytes = 0;
    for (const part of parts) {
      bytes += part.length;
      await this.insert(RecordKind.Snapshot, part);
    }
    const manifest = new ByteWriter();
    manifest.uint(coveredThrough);
    return {
      coveredThrough,
      bytes,
      complete: () => this.insert(RecordKind.Manifest, manifest.take()),
    };
  }

  private insert(kind: number, bytes: Buffer): Promise<void> {
    this.seal();
    const record = this.open;
    record.kind = kind;
    this.enqueue(bytes);
    return whenStored(record);
  }

  private seal(): void {
    if (this.appliedBytes === 0) return;
    this.lazyTimer?.cancel();
    this.lazyTimer = undefined;
    this.tailBytes += RECORD_COST_BYTES + this.appliedBytes;
    this.appliedBytes = 0;
    this.enqueue(this.entries.bytes.take());
  }

  /** No one else writes, so each record's sequence is known before it is stored. */
  private enqueue(bytes: Buffer): void {
    const record = this.open;
    record.bytes = bytes;
    this.sealed.push(record);
    this.sealedBytes += RECORD_OVERHEAD_BYTES + bytes.length;
    this.open = new PendingRecord(record.sequence + this.pieceCountOf(bytes));
    this.startWriting();
  }

  private startWriting(): void {
    if (this.isWriting) return;
    this.isWriting = true;
    const { scope } = this.options;
    scope.clock.nextTurn(() => {
      this.writeAll().catch((error: unknown) => scope.isOver || this.options.onFailure(error));
    });
  }

  private async writeAll(): Promise<void> {
    for (;;) {
      if (this.sealed.length === 0 && (this.barrier === this.open || this.stall !== undefined))
        this.seal();
      const record = this.sealed.peek();
      if (record === undefined) break;
      if (!(await this.write(record)))
        throw new Deposed(`${this.options.log.name} has another writer`);
      this.sealed.shift();
      this.storedBytes += RECORD_OVERHEAD_BYTES + record.bytes!.length;
      if (this.barrier === record) this.barrier = undefined;
      if (record.kind === RecordKind.Entries)
        this.options.onStored?.(record.sequence, record.bytes!);
      for (const callback of record.onStored) callback();
    }
    this.isWriting = false;
    if (this.stall === undefined) return;
    [this.stall, this.isCatchingUp] = [undefined, false];
    this.options.onCaughtUp?.();
  }

  private async write({ kind, bytes }: PendingRecord): Promise<boolean> {
    const key = kind === RecordKind.Manifest ? MANIFEST_KEY : RECORD_KEY;
    const count = this.pieceCountOf(bytes!);
    for (let index = 0; index < count; index++) {
      const body = bytes!.subarray(index * this.pieceBytes, (index + 1) * this.pieceBytes);
      if (!(await this.append(key, encodePiece(this.name, { kind, index, count, body }))))
        return false;
    }
    return true;
  }

  /** A stalled journal's entries have been answered, so those alone cannot be given up. */
  private async append(key: string, piece: Buffer): Promise<boolean> {
    const { scope, log } = this.options;
    for (; ; await scope.sleep(STALLED_RETRY_MS)) {
      scope.signal.throwIfAborted();
      try {
        const isStored = await (this.appending = log.append(key, piece, this.storedThrough));
        if (isStored) this.storedThrough++;
        scope.signal.throwIfAborted();
        this.isCatchingUp = this.stall !== undefined;
        return isStored;
      } catch (error) {
        if (!(error instanceof StoreRefusal) || this.stall === undefined) throw error;
        [this.stall, this.isCatchingUp] = [error.message, false];
      }
    }
  }

  /** A fence is one piece, so that it is stored whole or not at all. */
  private paddingOf(bytes: number): number {
    return Math.min(bytes, this.pieceBytes);
  }

  private get pieceBytes(): number {
    return this.options.payloadBytesMax - PIECE_MARGIN_BYTES;
  }

  private pieceCountOf(bytes: Buffer): number {
    return Math.max(Math.ceil(bytes.length / this.pieceBytes), 1);
  }
}

function whenStored(record: PendingRecord | undefined): Promise<void> {
  return new Promise((resolve) => (record ? record.onStored.push(resolve) : resolve()));
}

import { ByteReader } from "@dunlin/protocol";
import { decoding, FormatError, isDamage } from "@dunlin/wire";
import type { Entry, Log } from "../ports.ts";
import { applyEntries } from "../state/apply.ts";
import { PartitionState } from "../state/state.ts";
import { decodePiece, joinPieces, MANIFEST_KEY, RecordKind } from "./record.ts";

/** Where a journal's next writer takes up. */
export interface Position {
  readonly state: PartitionState;
  readonly lastSequence: number;
  /** What a load would read besides the snapshot. */
  readonly tailBytes: number;
}

/** As much of a log as reading it takes. A backup's file is one too. */
export type ReadableLog = Pick<Log, "name" | "get" | "next" | "at" | "scan" | "usage">;

/** Reading a record costs about as much as this many of its bytes do. */
export const RECORD_COST_BYTES = 512;

/** Rebuilds a partition's state from its last snapshot and the records since, while another writes. */
export class Loader implements Position {
  state = new PartitionState();
  lastSequence = 0;
  tailBytes = 0;
  /** The sequence of the manifest that we began from. 0 if there was none. */
  private manifest: number | undefined;
  /** Records that lie between the snapshot's parts, and must wait for the last of those. */
  private postponed: [record: number, bytes: Buffer][] = [];
  private pieces: Buffer[] = [];

  constructor(private readonly log: ReadableLog) {}

  /** Loads a journal that is known to have reached `end`, or resolves with the damage that prevents it. */
  static async ifWhole(log: ReadableLog, end: number): Promise<Loader | FormatError> {
    const loader = new Loader(log);
    try {
      // A scan may end at the head of a replica that lags, so the leader is asked too.
      do await loader.catchUp();
      while (loader.lastSequence < end && (await log.next(">", loader.lastSequence + 1)));
    } catch (error) {
      if (isDamage(error)) return error;
      throw error;
    }
    const next = loader.lastSequence + 1;
    return next > end ? loader : new FormatError(`${log.name} lacks record ${next}`);
  }

  /** For a snapshot that has no manifest yet, but is otherwise whole. */
  static async ofUnfinished(log: Log, coveredThrough: number): Promise<PartitionState> {
    const loader = new Loader(log);
    loader.lastSequence = coveredThrough;
    loader.manifest = (await log.usage()).lastRevision;
    await loader.catchUp();
    return loader.state;
  }

  /** Reads on to the end. Throws a FormatError if the journal is damaged, or from a newer release. */
  async catchUp(): Promise<void> {
    if (this.manifest === undefined) await this.restart();
    do {
      if (await this.readOn()) continue;
      // The owner trims only behind a newer snapshot. With none, records have been lost.
      const [manifest, missing] = [this.manifest, this.lastSequence + 1];
      await this.restart();
      if (this.manifest === manifest)
        throw new FormatError(`${this.log.name} lacks record ${missing}`);
    } while (this.lastSequence < this.manifest!);
  }

  /** Call after a fence has failed. Throws unless a rival's record, which can be read, is the cause. */
  async checkEnd(): Promise<void> {
    const { log, lastSequence } = this;
    const { lastRevision } = await log.usage();
    if (lastRevision < lastSequence) throw new Error(`${log.name} has lost records that were read`);
    if (lastRevision > lastSequence && (await log.next(">", lastSequence + 1)) === undefined)
      throw new FormatError(`${log.name} lacks record ${lastSequence + 1}`);
  }

  private async restart(): Promise<void> {
    const entry = await this.log.get(MANIFEST_KEY);
    this.state = new PartitionState();
    this.manifest = entry?.revision ?? 0;
    this.lastSequence = entry ? coveredBy(entry, this.log.name) : 0;
    this.tailBytes = 0;
    this.postponed = [];
    this.pieces = [];
  }

  /** False after a gap. */
  private async readOn(): Promise<boolean> {
    let hasGap = false;
    const failures: unknown[] = [];
    const onEntry = (entry: Entry): void => {
      hasGap ||= entry.revision !== this.lastSequence + 1;
      if (hasGap || failures.length > 0) return;
      try {
        this.read(entry);
      } catch (error) {
        failures.push(error);
      }
    };
    await this.log.scan({ from: this.lastSequence + 1, onEntry });
    if (failures.length > 0) throw failures[0];
    return !hasGap;
  }

  private read(entry: Entry): void {
    const { kind, index, count, body } = decodePiece(entry, this.log.name);
    const sequence = (this.lastSequence = entry.revision);
    // A writer that died in the middle of a record left pieces that count for nothing.
    if (index === 0) this.pieces = [];
    if (this.pieces.push(body) === count)
      this.onRecord(kind, sequence - index, joinPieces(this.pieces.splice(0)));
    if (sequence === this.manifest)
      for (const each of this.postponed.splice(0)) this.apply(...each);
  }

  private onRecord(kind: number, record: number, bytes: Buffer): void {
    const isInSnapshot = record <= this.manifest!;
    if (kind === RecordKind.Snapshot && isInSnapshot) return this.apply(record, bytes);
    this.tailBytes += RECORD_COST_BYTES + bytes.length;
    if (kind !== RecordKind.Entries) return;
    if (isInSnapshot) this.postponed.push([record, bytes]);
    else this.apply(record, bytes);
  }

  private apply(record: number, bytes: Buffer): void {
    decoding(`record ${record} of ${this.log.name}`, () =>
      applyEntries(this.state, new ByteReader(bytes), record),
    );
  }
}

function coveredBy(manifest: Entry, stream: string): number {
  const { body } = decodePiece(manifest, stream);
  return decoding(`record ${manifest.revision} of ${stream}`, () => new ByteReader(body).uint());
}

import { ByteReader } from "@dunlin/protocol";
import { isDamage } from "@dunlin/wire";
import type { ReadableLog } from "../log/loader.ts";
import { decodePiece, joinPieces, RecordKind } from "../log/record.ts";
import type { Entry } from "../ports.ts";

/** Sequences that cannot be read, both ends included. */
export interface Hole {
  readonly from: number;
  readonly through: number;
  /** NATS withholds a message that fails its own checksum, so most damage shows as "missing". */
  readonly cause: "missing" | "damaged";
}

export interface RecordVisitor {
  onRecord(kind: number, record: number, bytes: Buffer): void;
  onHole(hole: Hole): void;
}

/** Reads all that can be read from one sequence to at least another, and resolves with the last that it saw. */
export async function walkRecords(
  log: ReadableLog,
  [from, end]: [from: number, end: number],
  visitor: RecordVisitor,
): Promise<number> {
  let last = from - 1;
  let pieces: Buffer[] = [];
  const failures: unknown[] = [];
  const lose = (first: number, through: number, cause: Hole["cause"]): void => {
    // The pieces before it are lost with it.
    visitor.onHole({ from: first - pieces.length, through, cause });
    pieces = [];
  };
  const read = (entry: Entry): void => {
    const { revision } = entry;
    if (revision > last + 1) lose(last + 1, revision - 1, "missing");
    last = revision;
    try {
      const { kind, index, count, body } = decodePiece(entry, log.name);
      if (index === 0) pieces = [];
      if (index === pieces.length && pieces.push(body) === count)
        visitor.onRecord(kind, revision - index, joinPieces(pieces.splice(0)));
    } catch (error) {
      if (!isDamage(error)) throw error;
      lose(revision, revision, "damaged");
    }
  };
  const onEntry = (entry: Entry): void => {
    try {
      if (failures.length === 0) read(entry);
    } catch (error) {
      failures.push(error);
    }
  };
  // A scan may end at the head of a replica that lags, so the leader is asked too.
  do {
    await log.scan({ from: last + 1, onEntry });
    if (failures.length > 0) throw failures[0];
  } while (last < end && (await log.next(">", last + 1)));
  return last;
}

/** A snapshot's place. Its parts lie after `coveredThrough`, and up to `end`. */
export interface SnapshotPlace {
  readonly coveredThrough: number;
  readonly end: number;
}

/** Which of a journal's records can be read. */
export class Survey {
  /** In order. What has been trimmed is one too. */
  readonly holes: Hole[] = [];
  /** Those that have a manifest, in order. */
  readonly snapshots: SnapshotPlace[] = [];
  /** The parts after the last manifest: a snapshot that is unfinished, or has lost its manifest. */
  unlisted: SnapshotPlace | undefined;
  /** The journal has been trimmed up to here, or has lost its front. */
  first = 1;
  last = 0;

  /** `end` is a sequence that the journal is known to have reached. */
  static async of(
    log: ReadableLog,
    end: number,
    onBytes: (bytes: number) => void,
  ): Promise<Survey> {
    const survey = new Survey();
    const { holes } = survey;
    const last = await walkRecords(log, [1, end], {
      onHole: (hole) => holes.push(hole),
      onRecord(kind, record, bytes) {
        onBytes(bytes.length);
        survey.note(kind, record, bytes);
      },
    });
    if (last < end) holes.push({ from: last + 1, through: end, cause: "missing" });
    survey.last = Math.max(last, end);
    // Asked afterwards, since an owner may have trimmed what we had yet to read.
    survey.first = (await log.next(">", 1))?.revision ?? 1;
    return survey;
  }

  holesIn(from: number, through: number): Hole[] {
    return this.holes.filter((hole) => hole.from <= through && hole.through >= from);
  }

  /** One that came after the survey counts as readable. */
  canRead(record: number): boolean {
    return (
      record > 0 && !this.holes.some(({ from, through }) => from <= record && record <= through)
    );
  }

  private note(kind: number, record: number, bytes: Buffer): void {
    if (kind === RecordKind.Manifest) {
      this.snapshots.push({ coveredThrough: new ByteReader(bytes).uint(), end: record });
      this.unlisted = undefined;
    } else if (kind === RecordKind.Snapshot) {
      this.unlisted = { coveredThrough: this.unlisted?.coveredThrough ?? record - 1, end: record };
    }
  }
}

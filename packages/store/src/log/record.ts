// A record is what the journal stores at once. It is one JetStream message, or several pieces if it
// is larger than NATS takes, and then counts only if all of them are there. Each piece is:
//
//   u8    format version
//   u8    kind
//   u16   size of the next two fields
//   ...   a random name of the writer, so that it can recognise its own write
//   u32   CRC-32 of all the piece's other bytes
//   uint  which piece this is, from 0
//   uint  how many there are
//   ...   bytes of the record
import { crc32 } from "node:zlib";
import { ByteReader, ByteWriter } from "@dunlin/protocol";
import { checkFormatVersion, decoding, FormatError, writtenVersion } from "@dunlin/wire";
import type { Entry } from "../ports.ts";

export const RecordKind = {
  Entries: 0,
  /** Entries of a snapshot. Other records may lie between these. */
  Snapshot: 1,
  /** Completes a snapshot. It holds the sequence of the last record that the snapshot covers. */
  Manifest: 2,
  /** Means nothing. Storing it shows that a disk which was full has room. */
  Padding: 3,
} as const;

/** A manifest has a key of its own, so that one request finds the last. */
export const MANIFEST_KEY = "snapshot";
export const RECORD_KEY = "record";

/** Room for NATS's headers and ours within the server's `max_payload`. */
export const PIECE_MARGIN_BYTES = 512;

const CHECKSUM_BYTES = 4;

export interface Piece {
  readonly kind: number;
  readonly index: number;
  readonly count: number;
  readonly body: Buffer;
}

export function encodePiece(writerName: string, { kind, index, count, body }: Piece): Buffer {
  const writer = new ByteWriter();
  writer.u8(writtenVersion("journal"));
  writer.u8(kind);
  writer.u16(writerName.length + CHECKSUM_BYTES);
  writer.append(Buffer.from(writerName));
  const checksumAt = writer.size;
  writer.u32(0);
  writer.uint(index);
  writer.uint(count);
  const piece = Buffer.concat([writer.take(), body]);
  piece.writeUInt32BE(checksumOf(piece, checksumAt), checksumAt);
  return piece;
}

export function decodePiece({ revision, value }: Entry, stream: string): Piece {
  const what = `record ${revision} of ${stream}`;
  return decoding(what, () => {
    const reader = new ByteReader(value);
    checkFormatVersion("journal", reader.u8(), what);
    const kind = reader.u8();
    const size = reader.u16();
    const checksumAt = reader.skip(size) + size - CHECKSUM_BYTES;
    if (value.readUInt32BE(checksumAt) !== checksumOf(value, checksumAt))
      throw new FormatError(`${what} is damaged`);
    return {
      kind,
      index: reader.uint(),
      count: reader.uint(),
      body: reader.slice(reader.remaining),
    };
  });
}

export function joinPieces(bodies: Buffer[]): Buffer {
  return bodies.length === 1 ? bodies[0]! : Buffer.concat(bodies);
}

function checksumOf(piece: Buffer, checksumAt: number): number {
  return crc32(piece.subarray(checksumAt + CHECKSUM_BYTES), crc32(piece.subarray(0, checksumAt)));
}

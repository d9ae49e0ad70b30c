import { checkFormatVersion, FormatError, writtenVersion } from "./format.ts";
import { MEMBER_ID_LENGTH, type MemberId } from "./names.ts";

export const FrameKind = {
  /** No body. Its sequence is the last one sent, so that the peer can tell what it has missed. */
  Status: 0,
  /** A batch of records, or its last part. */
  Batch: 1,
  /** A part of a batch that continues in the next frame. */
  Part: 2,
} as const;

export interface Frame {
  readonly kind: number;
  readonly sequence: number;
  /** The last of the peer's frames that arrived in order. */
  readonly acknowledged: number;
  readonly wantsAnswer: boolean;
  /** Counts the sender's resends from 1. */
  readonly round: number;
  /** The peer's round that had a gap, or 0. Naming it makes many complaints cause one resend. */
  readonly brokenRound: number;
  readonly body: Buffer;
}

export interface Envelope {
  readonly sender: MemberId;
  /** A receiver catches up with this first, so no message outruns the roster behind it. */
  readonly rosterRevision: number;
  readonly frame: Frame;
}

const SENDER_AT = 29;
export const FRAME_HEADER_BYTES = SENDER_AT + MEMBER_ID_LENGTH;

export function encodeFrame({ sender, rosterRevision, frame }: Envelope): Buffer {
  const bytes = Buffer.allocUnsafe(FRAME_HEADER_BYTES + frame.body.length);
  bytes[0] = writtenVersion("link");
  bytes[1] = frame.kind;
  bytes[2] = Number(frame.wantsAnswer);
  bytes.writeUIntBE(rosterRevision, 3, 6);
  bytes.writeUIntBE(frame.sequence, 9, 6);
  bytes.writeUIntBE(frame.acknowledged, 15, 6);
  bytes.writeUInt32BE(frame.round, 21);
  bytes.writeUInt32BE(frame.brokenRound, 25);
  bytes.write(sender, SENDER_AT, "latin1");
  bytes.set(frame.body, FRAME_HEADER_BYTES);
  return bytes;
}

export function decodeFrame(bytes: Buffer): Envelope {
  checkFormatVersion("link", bytes[0], "a frame from a peer");
  if (bytes.length < FRAME_HEADER_BYTES) throw new FormatError("a frame from a peer is cut short");
  return {
    sender: bytes.toString("latin1", SENDER_AT, FRAME_HEADER_BYTES),
    rosterRevision: bytes.readUIntBE(3, 6),
    frame: {
      kind: bytes[1]!,
      sequence: bytes.readUIntBE(9, 6),
      acknowledged: bytes.readUIntBE(15, 6),
      wantsAnswer: bytes[2] === 1,
      round: bytes.readUInt32BE(21),
      brokenRound: bytes.readUInt32BE(25),
      body: bytes.subarray(FRAME_HEADER_BYTES),
    },
  };
}

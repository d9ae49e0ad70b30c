// A backup asks the partitions' owners to write nothing for a moment. The request is one u16: how
// many milliseconds from now. Nothing depends on its arrival, and it has no answer.

/** Whoever asks, and whatever becomes of them, writes go on after this long. */
export const PAUSE_MS_MAX = 1000;

export function encodePause(ms: number): Buffer {
  const bytes = Buffer.alloc(2);
  bytes.writeUInt16BE(ms);
  return bytes;
}

export function decodePause(bytes: Buffer): number {
  return bytes.length < 2 ? 0 : Math.min(bytes.readUInt16BE(), PAUSE_MS_MAX);
}

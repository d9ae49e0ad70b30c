import type { Log } from "./ports.ts";

const MARKS = 64;

export interface Overflow {
  readonly bytes: number;
  /** Dropping the batches before this revision leaves the inbox about three quarters full. */
  readonly keepFrom: number;
  readonly excessBytes: number;
}

/** Measures an inbox. It reads every batch's size, so it is for occasional use. */
export async function findOverflow(
  stream: Log,
  inbox: string,
  bytesMax: number,
): Promise<Overflow | undefined> {
  const marks: { revision: number; bytesBefore: number }[] = [];
  let total = 0;
  await stream.scan({
    key: inbox,
    sizesOnly: true,
    onEntry: ({ revision }, bytes) => {
      const isDue = total >= (marks.at(-1)?.bytesBefore ?? 0) + bytesMax / MARKS;
      if (isDue) marks.push({ revision, bytesBefore: total });
      total += bytes;
    },
  });
  if (total <= bytesMax) return undefined;
  const cut = marks.find((mark) => total - mark.bytesBefore <= bytesMax * 0.75) ?? marks.at(-1);
  return { bytes: total, keepFrom: cut?.revision ?? 0, excessBytes: cut?.bytesBefore ?? 0 };
}

import type { Copied, Tail } from "@dunlin/store";
import { Scan, type Scanned } from "./scan.ts";

export interface OpenTail extends Tail {
  /** Call it when the tail is no longer read. It drops the consumer. */
  close(): void;
}

/** Reads a stream from its start, a bucket's markers included, at its caller's pace. */
export function tailOf(stream: Scanned): OpenTail {
  const entries: Copied[] = [];
  const scan: Scan = new Scan(stream, {
    onEntry: (entry) => entries.push(entry),
    onRemoval: (key) => entries.push({ key, revision: scan.cursor, value: undefined }),
  });
  return {
    hasMore: () => scan.hasMore(),
    async pull() {
      await scan.pull({ no_wait: true });
      return { entries: entries.splice(0), isAtHead: scan.isAtHead };
    },
    close: () => scan.rewind(),
  };
}

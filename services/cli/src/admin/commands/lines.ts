import { StartupError } from "@dunlin/runtime";
import { printable } from "./terminal.ts";

/** Twice the largest packet, as JSON's escapes can make it, and a little more. */
const LINE_MIB_MAX = 64;

export interface Line {
  readonly text: string;
  /** Such as "retained.jsonl, line 3". */
  readonly place: string;
}

/**
 * The lines of UTF-8 text, with any system's line ends. Unlike `readTextFile`, it holds only one
 * line and one chunk, and lets a real U+FFFD through, since a payload may have one.
 */
export async function* linesOf(chunks: AsyncIterable<Buffer>, name: string): AsyncGenerator<Line> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  let [number, unfinished, endedInReturn] = [1, "", false];
  const place = (): string => `${name}, line ${number}`;

  function decode(chunk?: Buffer): string {
    try {
      return decoder.decode(chunk, { stream: chunk !== undefined });
    } catch {
      throw new StartupError(printable(`${name} is not UTF-8: save it in that encoding.`));
    }
  }

  for await (const chunk of chunks) {
    const text = decode(chunk);
    // A chunk may end between the two characters of "\r\n".
    const pieces = (endedInReturn ? text.replace(/^\n/, "") : text).split(/\r\n?|\n/);
    endedInReturn = text.endsWith("\r");
    for (const [index, piece] of pieces.entries()) {
      unfinished += piece;
      if (unfinished.length > LINE_MIB_MAX * 1024 * 1024) {
        throw new StartupError(printable(`${place()}: it is over ${LINE_MIB_MAX} MiB long.`));
      }
      if (index === pieces.length - 1) break;
      yield { text: unfinished, place: place() };
      [number, unfinished] = [number + 1, ""];
    }
  }
  yield { text: unfinished + decode(), place: place() };
}

import { StartupError } from "@dunlin/runtime";
import type { Line } from "../commands/lines.ts";
import { csvRows, delimiterOf } from "./device-csv.ts";
import { toRow, type BadRow, type DeviceRow } from "./device-row.ts";

/** How far down a CSV file's header may be, under a title or the like. */
const LEADING_LINES_MAX = 10;
const PASSWORD_LINE = /^[^:,;\t]+:\s*\$/;
const JSON_LIST = "this is a JSON list: jq -c '.[]' makes JSON lines of it";
const UNKNOWN_FORMAT =
  'this is neither CSV whose header has a "name" column, nor JSON lines, nor a Mosquitto file of hashed passwords';

export type DeviceFileRow = (DeviceRow & { readonly needsCredential?: true }) | BadRow;

/** The rows of CSV, JSON lines or a Mosquitto password file, whichever the first lines show it to be. */
export async function* deviceRows(
  source: AsyncIterable<Line>,
  folder: string,
): AsyncGenerator<DeviceFileRow, void> {
  const lines = source[Symbol.asyncIterator]();
  async function* from(first: string): AsyncGenerator<string> {
    yield first;
    for (let next; !(next = await lines.next()).done;) yield next.value.text;
  }
  const leading: number[] = [];
  for (let line = 1, next; !(next = await lines.next()).done; line++) {
    const { text } = next.value;
    if (isBlank(text)) continue;
    if (leading.length === 0) {
      if (/^\s*\{/.test(text)) return yield* eachLine(from(text), line, jsonFields);
      if (PASSWORD_LINE.test(text)) return yield* eachLine(from(text), line, passwordFields);
      if (/^\s*\[/.test(text)) return yield* [{ line, problem: JSON_LIST }];
    }
    const delimiter = delimiterOf(text);
    if (delimiter !== undefined) {
      // A note under the table would otherwise become a device.
      for await (const row of csvRows(from(text), { delimiter, firstLine: line, folder }))
        yield "problem" in row ? row : { needsCredential: true, ...row };
      return;
    }
    if (leading.push(line) > LEADING_LINES_MAX) break;
  }
  yield {
    line: leading[0] ?? 1,
    problem: leading.length > 0 ? UNKNOWN_FORMAT : "the file is empty",
  };
}

async function* eachLine(
  lines: AsyncIterable<string>,
  firstLine: number,
  fieldsOf: (text: string) => unknown,
): AsyncGenerator<DeviceRow | BadRow, void> {
  let line = firstLine;
  for await (const text of lines) {
    if (!isBlank(text)) yield toRow(line, () => fieldsOf(text));
    line++;
  }
}

function isBlank(text: string): boolean {
  return /^\s*(#|$)/.test(text);
}

function jsonFields(text: string): unknown {
  try {
    return JSON.parse(text.trim());
  } catch {
    throw new StartupError("each line must be one JSON object");
  }
}

/** No problem quotes the line, which may hold a plain password. */
function passwordFields(text: string): unknown {
  const colon = text.indexOf(":");
  if (colon < 0) throw new StartupError('a line must be a user name, ":" and a hash');
  return { name: text.slice(0, colon).trim(), passwordHashes: [text.slice(colon + 1).trim()] };
}

// The registry's stream holds pages, which never change. A run is a sorted list of entries: it lies in
// blocks, which its index pages list. The last head lists the runs, and is the only thing that commits.
//
//   u8    format version
//   u32   CRC-32 of the rest
//   8     its writer's id, by which that tells its own page from a rival's
//   ...   a block: "\n", a key, "\t" and a value, for each entry; any other page: JSON
import { crc32 } from "node:zlib";
import { z } from "zod";
import { checkFormatVersion, decoding, FormatError, writtenVersion } from "@dunlin/wire";

export const HEAD_KEY = "head";
export const PAGE_KEY = "page";
export const WRITER_ID_LENGTH = 8;
const CHECKED_FROM = 5;
const HEADER_BYTES = CHECKED_FROM + WRITER_ID_LENGTH;

/** Neither holds a tab or a line end. */
export type Row = readonly [key: string, value: string];
/** The value that hides a key's older ones. */
export const REMOVED = "";

const count = z.int().nonnegative();

const runSchema = z.object({
  /** The revision of its first page. */
  from: count,
  rows: count,
  bytes: count,
  /** Each index page's first key and revision. */
  indexes: z.array(z.tuple([z.string(), count])),
});

const headSchema = z.object({
  /** Tells this stream from one that was deleted. */
  id: z.string(),
  /** Counts the commits. A merge changes no value, and so leaves it. */
  change: count,
  /** The newest first. */
  runs: z.array(runSchema),
});

const indexSchema = z.array(z.tuple([z.string(), count, z.string()]));

export type Run = z.infer<typeof runSchema>;
export type Head = z.infer<typeof headSchema>;
/** Each block's first key, its revision, and a filter of its keys. */
export type Index = readonly (readonly [first: string, revision: number, filter: Buffer])[];

export const EMPTY_HEAD: Head = { id: "", change: 0, runs: [] };

export function encodePage(writer: string, text: string): Buffer {
  const page = Buffer.allocUnsafe(HEADER_BYTES + Buffer.byteLength(text));
  page[0] = writtenVersion("registry");
  page.write(writer, CHECKED_FROM, "latin1");
  page.write(text, HEADER_BYTES);
  page.writeUInt32BE(crc32(page.subarray(CHECKED_FROM)), 1);
  return page;
}

export function bodyOf(page: Buffer, what: string): Buffer {
  const isWhole =
    page.length >= HEADER_BYTES && page.readUInt32BE(1) === crc32(page.subarray(CHECKED_FROM));
  if (!isWhole) throw new FormatError(`${what} is damaged`);
  checkFormatVersion("registry", page[0], what);
  return page.subarray(HEADER_BYTES);
}

export function decodeHead(body: Buffer, what: string): Head {
  return decoding(what, () => headSchema.parse(JSON.parse(body.toString())));
}

export function indexText(index: Index): string {
  return JSON.stringify(index.map(([first, at, filter]) => [first, at, filter.toString("base64")]));
}

export function decodeIndex(body: Buffer, what: string): Index {
  const blocks = decoding(what, () => indexSchema.parse(JSON.parse(body.toString())));
  return blocks.map(([first, at, filter]) => [first, at, Buffer.from(filter, "base64")]);
}

export function blockText(rows: readonly Row[]): string {
  let text = "";
  for (const [key, value] of rows) text += `\n${key}\t${value}`;
  return text;
}

export function rowsOf(block: Buffer): Row[] {
  const lines = block.toString("utf8", 1).split("\n");
  return lines.map((line) => {
    const tab = line.indexOf("\t");
    return [line.slice(0, tab), line.slice(tab + 1)];
  });
}

/** Searches the bytes, since parsing a block would cost more than the rest of a connect. */
export function valueIn(block: Buffer, key: string): string | undefined {
  const wanted = Buffer.from(`\n${key}\t`);
  const at = block.indexOf(wanted);
  if (at < 0) return undefined;
  const end = block.indexOf(0x0a, at + wanted.length);
  return block.toString("utf8", at + wanted.length, end < 0 ? block.length : end);
}

/** The place of the last item whose first key is not after `key`, or -1. */
export function placeOf(items: readonly (readonly [string, ...unknown[]])[], key: string): number {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (items[middle]![0] <= key) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

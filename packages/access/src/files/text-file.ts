import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { getSystemErrorMap } from "node:util";
import { StartupError } from "@dunlin/runtime";

export interface TextFile {
  readonly path: string;
  /** With no byte-order mark, and "\n" for every line end. */
  readonly text: string;
}

export interface Line {
  readonly number: number;
  readonly text: string;
}

/** Room for a password file of a million users. */
const TEXT_BYTES_MAX = 128 * 2 ** 20;
const CHUNK_BYTES = 64 * 2 ** 10;

/** Any space but a plain one, a control character, or a character that is drawn as nothing. */
const UNSEEN = /(?![ \t])[\p{Separator}\p{Control}\p{Default_Ignorable_Code_Point}]/u;
/** Joiners and variation selectors are a part of the spelling of some scripts, and of emoji. */
const JOINER = /(?<=\P{ASCII})[\p{Join_Control}\p{Variation_Selector}]/gu;

/** Drops a byte-order mark, and makes every line end "\n". What is not UTF-8 becomes U+FFFD. */
export function decodeText(bytes: Buffer): string {
  return new TextDecoder().decode(bytes).replace(/\r\n?/g, "\n");
}

/** Throws a StartupError that names the file, as everything that parses one does. */
export function readTextFile(path: string, bytesMax: number = TEXT_BYTES_MAX): TextFile {
  return toTextFile(path, readFileBytes(path, bytesMax));
}

/** Throws a StartupError that names the file. */
export function readFileBytes(path: string, bytesMax: number): Buffer {
  return reading(path, () => readBytes(path, bytesMax));
}

/** For a caller that has had to look at the bytes first, since a pipe can be read only once. */
export function toTextFile(path: string, bytes: Buffer): TextFile {
  const text = decodeText(bytes);
  const file = { path, text };
  const garbled = /[\0\uFFFD]/.test(text) && findLine(file, /[\0\uFFFD]/);
  if (garbled) throw faultAt(path, garbled.number, "this is not UTF-8 text; save it as UTF-8");
  return file;
}

/** All of a file or a pipe. What it throws is for `describeSystemError`. */
export function readBytes(path: string, bytesMax: number): Buffer {
  const tooLarge = (): Error => new Error(`it is larger than ${describeSize(bytesMax)}`);
  const descriptor = openSync(path, "r");
  try {
    const stats = fstatSync(descriptor);
    if (stats.isCharacterDevice() || stats.isBlockDevice()) {
      throw new Error("it is a device, not a file");
    }
    if (stats.isFile() && stats.size > bytesMax) throw tooLarge();
    // A pipe has no size, and may have no end.
    const chunks: Buffer[] = [];
    const chunk = Buffer.allocUnsafe(CHUNK_BYTES);
    for (let total = 0; total <= bytesMax;) {
      const length = readSync(descriptor, chunk);
      if (length === 0) return Buffer.concat(chunks);
      chunks.push(Buffer.from(chunk.subarray(0, length)));
      total += length;
    }
    throw tooLarge();
  } finally {
    closeSync(descriptor);
  }
}

function describeSize(bytes: number): string {
  return bytes < 2 ** 20 ? `${bytes / 2 ** 10} KiB` : `${bytes / 2 ** 20} MiB`;
}

function* rawLinesOf({ text }: TextFile): Generator<Line> {
  for (let number = 1, start = 0; start < text.length; number++) {
    const found = text.indexOf("\n", start);
    const end = found < 0 ? text.length : found;
    if (end > start) yield { number, text: text.slice(start, end) };
    start = end + 1;
  }
}

/** The lines that are neither blank nor `#` comments, trimmed. */
export function* eachLine(file: TextFile): Generator<Line> {
  for (const line of rawLinesOf(file)) {
    const text = line.text.trim();
    if (text !== "" && !text.startsWith("#")) yield { number: line.number, text };
  }
}

/** The first of those lines that matches. */
export function findLine(file: TextFile, pattern: RegExp): Line | undefined {
  for (const line of eachLine(file)) if (pattern.test(line.text)) return line;
  return undefined;
}

/** An empty file is what an editor, a full disk or a failed export leaves. Nobody means it. */
export function refuseEmpty(file: TextFile, advice: string): void {
  if (!/\S/.test(file.text)) throw faultAt(file.path, 1, `the file is empty; ${advice}`);
}

/**
 * Names are compared byte for byte, so a rule with a character that cannot be seen looks right, and
 * neither grants nor denies. Text pasted from a page or a word processor has them.
 */
export function unseenProblem(text: string): string | undefined {
  if (!/[^\t -~]/.test(text)) return undefined;
  const code = UNSEEN.exec(text.replace(JOINER, ""))?.[0].codePointAt(0);
  if (code === 0xa0) return "U+00A0 is a no-break space; replace it with a plain one";
  if (code === 0x1b) return "U+001B starts a terminal's colour code; remove the code";
  if (code !== undefined) {
    const name = `U+${code.toString(16).toUpperCase().padStart(4, "0")}`;
    return `${name} looks like a space or nothing, and is not; remove it`;
  }
  if (text === text.normalize("NFC")) return undefined;
  return "an accent is apart from its letter, and would not match the usual spelling; type it again";
}

/** Comments may hold anything. `onlyLine` is for text that came from one line of its file. */
export function refuseUnseen(file: TextFile, onlyLine?: number): void {
  for (const { number, text } of rawLinesOf(file)) {
    const problem = unseenProblem(text.replace(/(^|[ \t])#.*/s, ""));
    if (problem !== undefined) throw faultAt(file.path, onlyLine ?? number, problem);
  }
}

export function faultAt(path: string, line: number, cause: string): StartupError {
  return new StartupError(`${path}:${line}: ${cause}.`);
}

/** Runs a read of `path`, and gives its failure as a StartupError. */
export function reading<T>(path: string, read: () => T): T {
  try {
    return read();
  } catch (cause) {
    throw new StartupError(`Cannot read ${path}: ${describeSystemError(cause)}.`, { cause });
  }
}

/** "permission denied", without the code, the call and the path that Node's message adds. */
export function describeSystemError(error: unknown): string {
  const { errno, message } = error as NodeJS.ErrnoException;
  return getSystemErrorMap().get(errno ?? 0)?.[1] ?? message;
}

import type { StartupError } from "@dunlin/runtime";
import * as yaml from "yaml";
import type { z } from "zod";
import { faultAt, findLine, refuseUnseen, type TextFile } from "./text-file.ts";

/** The parser needs about 150 bytes of memory for each byte of a file. */
const CHARACTERS_MAX = 8 * 2 ** 20;
/** A few lines of aliases can stand for billions of values. */
const VALUES_MAX = 4_000_000;
const DEPTH_MAX = 32;
const MERGE_KEY = "<<";

// The parser's own messages quote the file, which may hold a secret.
const SYNTAX_ADVICE: Partial<Record<yaml.ErrorCode, string>> = {
  MULTIPLE_DOCS: "a second document starts here",
  TAB_AS_INDENT: "indent with spaces, not tabs",
  BAD_DQ_ESCAPE: "a backslash within double quotes must be doubled",
};
const USUAL_ADVICE = {
  YAML: 'write "name: value", check the indentation, and quote a value with symbols',
  JSON: "check the commas, brackets and quotation marks",
};

/**
 * A value of a YAML or JSON file, with aliases and `<<` resolved. It has `text`, `items` or
 * `entries`. Every scalar is text, so that a user or a token 0123 keeps its zero.
 */
export interface DocumentNode {
  readonly line: number;
  readonly text?: string;
  readonly items?: readonly DocumentNode[];
  readonly entries?: ReadonlyMap<string, DocumentEntry>;
  /** How a scalar is written. "lines" is a block, or any other that YAML joined from several. */
  readonly style?: "plain" | "quoted" | "lines";
  /** Whether an alias repeats it. */
  isRepeated?: boolean;
  /** The same in strings, arrays and objects. */
  readonly value: unknown;
  /** The number of values in it, counting each time that an alias repeats one. */
  readonly count: number;
}

export interface DocumentEntry {
  /** Of the key. */
  readonly line: number;
  readonly node: DocumentNode;
}

/**
 * Reads YAML, or the JSON that is a subset of it. A document that was a string inside a file has
 * no lines of its own, so it is given that of the string.
 */
export function parseDocument(file: TextFile, onlyLine?: number): DocumentNode {
  const fault = (line: number, cause: string): Error => faultAt(file.path, onlyLine ?? line, cause);
  if (file.text.length > CHARACTERS_MAX) throw fault(1, "the file is larger than 8 MiB");
  refuseUnseen(file, onlyLine);

  const lineCounter = new yaml.LineCounter();
  const lineAt = (offset: number): number => onlyLine ?? lineCounter.linePos(offset).line;
  // The library's search for a repeated key, and for an alias's anchor, takes quadratic time.
  const options = { schema: "failsafe", lineCounter, prettyErrors: false, uniqueKeys: false };
  const { contents, errors, warnings } = yaml.parseDocument(file.text, options);
  const problem = errors[0] ?? warnings[0];
  if (problem === undefined) return new Resolver(lineAt, fault).resolve(contents, 1, 0);

  const format = /\.json$/i.test(file.path) ? "JSON" : "YAML";
  // The parser takes these for text, and then complains of something else.
  const stray = findLine(file, /^(```|\/[/*])/);
  if (stray) throw fault(stray.number, `a Markdown fence or a // comment is not ${format}`);
  const advice = SYNTAX_ADVICE[problem.code] ?? USUAL_ADVICE[format];
  throw fault(lineAt(problem.pos[0]), `this is not valid ${format}: ${advice}`);
}

class Resolver {
  readonly #anchors = new Map<string, DocumentNode>();
  #mergedCount = 0;

  constructor(
    private readonly lineAt: (offset: number) => number,
    private readonly fault: (line: number, cause: string) => Error,
  ) {}

  resolve(source: yaml.ParsedNode | null, outerLine: number, depth: number): DocumentNode {
    if (source === null) return { line: outerLine, text: "", style: "plain", value: "", count: 1 };
    const line = this.lineAt(source.range[0]);
    if (depth > DEPTH_MAX) throw this.fault(line, `this is nested more than ${DEPTH_MAX} deep`);
    if (yaml.isAlias(source)) {
      const node = this.#anchors.get(source.source);
      if (node === undefined) throw this.fault(line, 'quote a name that starts with "*"');
      node.isRepeated = true;
      return node;
    }

    const node = yaml.isScalar(source)
      ? this.#scalar(source, line)
      : yaml.isSeq(source)
        ? listOf(
            line,
            source.items.map((item) => this.resolve(item, line, depth + 1)),
          )
        : mapOf(line, this.#entries(source, line, depth + 1));
    if (node.count + this.#mergedCount > VALUES_MAX) {
      throw this.fault(line, `with its aliases, this has more than ${VALUES_MAX} values`);
    }
    if (source.anchor !== undefined) this.#anchors.set(source.anchor, node);
    return node;
  }

  #scalar({ source: text, type, range }: yaml.Scalar.Parsed, line: number): DocumentNode {
    const isBlock = type === "BLOCK_FOLDED" || type === "BLOCK_LITERAL";
    const isLines = isBlock || this.lineAt(range[1]) > line;
    const style = isLines ? "lines" : type === "PLAIN" ? "plain" : "quoted";
    return { line, text, style, value: text, count: 1 };
  }

  #entries(source: yaml.YAMLMap.Parsed, line: number, depth: number): Map<string, DocumentEntry> {
    const entries = new Map<string, DocumentEntry>();
    const merged: DocumentNode[] = [];
    for (const pair of source.items) {
      const key = this.resolve(pair.key, line, depth);
      const node = this.resolve(pair.value, key.line, depth);
      if (key.text === undefined) {
        throw this.fault(key.line, "a key must be text; fill in or quote anything like {{ this }}");
      }
      if (key.text === MERGE_KEY && key.style === "plain") {
        const maps = node.items ?? [node];
        if (maps.some((each) => !each.entries)) {
          throw this.fault(key.line, `"${MERGE_KEY}" must name keys and values, as in <<: *base`);
        }
        for (const each of maps) merged.push(each);
        continue;
      }
      const earlier = entries.get(key.text);
      if (earlier) throw this.fault(key.line, `this key is on line ${earlier.line} too`);
      entries.set(key.text, { line: key.line, node });
    }
    // A key that is written out wins, and then the first that is merged.
    for (const each of merged) {
      this.#mergedCount += each.entries!.size;
      if (this.#mergedCount > VALUES_MAX) break;
      for (const [key, entry] of each.entries!) if (!entries.has(key)) entries.set(key, entry);
    }
    return entries;
  }
}

function listOf(line: number, items: readonly DocumentNode[]): DocumentNode {
  const count = items.reduce((sum, item) => sum + item.count, 1);
  return { line, items, value: items.map((item) => item.value), count };
}

function mapOf(line: number, entries: ReadonlyMap<string, DocumentEntry>): DocumentNode {
  const pairs = [...entries];
  const count = pairs.reduce((sum, [, { node }]) => sum + node.count, 1);
  const value = Object.fromEntries(pairs.map(([key, { node }]) => [key, node.value]));
  return { line, entries, value, count };
}

/** Leaves out the top keys that are there only to hold an anchor, as `x-common: &common` is. */
export function withoutTemplates(
  root: DocumentNode,
  isKnown: (key: string) => boolean,
): DocumentNode {
  if (root.entries === undefined) return root;
  const isTemplate = ([key, { node }]: [string, DocumentEntry]): boolean =>
    node.isRepeated === true &&
    !isKnown(key) &&
    (node.entries !== undefined || /^(x-|[._])/.test(key));
  return mapOf(root.line, new Map([...root.entries].filter((entry) => !isTemplate(entry))));
}

export type Path = readonly PropertyKey[];

/** The node's value as the schema reads it. A fault names its key and its line. */
export function checkShape<T>(file: TextFile, root: DocumentNode, schema: z.ZodType<T>): T {
  const result = schema.safeParse(root.value || {});
  if (result.success) return result.data;
  throw faultsOf(file, root, result.error)[0]!;
}

/** All that `checkShape` could throw. */
export function shapeFaults(file: TextFile, root: DocumentNode, schema: z.ZodType): StartupError[] {
  const { error } = schema.safeParse(root.value || {});
  return error ? faultsOf(file, root, error) : [];
}

function faultsOf(file: TextFile, root: DocumentNode, { issues }: z.ZodError): StartupError[] {
  const fault = (issue: z.core.$ZodIssue, path: Path): StartupError =>
    faultAt(file.path, lineOf(root, path), describe(issue, path));
  // A misspelt key also leaves one missing, and is the more useful of the two to hear about.
  const unknown = issues.flatMap((issue) =>
    issue.code === "unrecognized_keys"
      ? issue.keys.map((key) => fault(issue, [...issue.path, key]))
      : [],
  );
  const others = issues.filter(({ code }) => code !== "unrecognized_keys");
  return [...unknown, ...others.map((issue) => fault(issue, issue.path))];
}

/** The line of the value at a path or, if it is absent, of the nearest one around it. */
export function lineOf(root: DocumentNode, path: Path): number {
  let found: DocumentEntry = { line: root.line, node: root };
  for (const step of path) {
    // A lone value that stands for a list of one has no index.
    const item = typeof step === "number" ? found.node.items?.[step] : undefined;
    if (item) found = { line: item.line, node: item };
    if (typeof step !== "string") continue;
    const entry = found.node.entries?.get(step);
    if (entry === undefined) break;
    found = entry;
  }
  return found.line;
}

function describe(issue: z.core.$ZodIssue, path: Path): string {
  const key = JSON.stringify(path.findLast((each) => typeof each === "string")) ?? "the file";
  if (issue.code === "unrecognized_keys") {
    const advice = /[“”„‘’]/.test(key) ? "; its quotation marks must be straight ones" : "";
    return `${key} is not a key that Dunlin supports here${advice}`;
  }
  if (issue.code === "invalid_key") return `${key} ${issue.issues[0]?.message}`;
  if (issue.code !== "invalid_type") return `${key} ${issue.message}`;
  return `${key} must ${issue.expected === "string" ? "be given, as text" : "hold keys and values"}`;
}

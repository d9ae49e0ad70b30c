import { homedir } from "node:os";
import { dirname, resolve } from "node:path";
import {
  type DocumentEntry,
  type DocumentNode,
  isPlaceholder,
  PLACEHOLDER_ADVICE,
  readFileBytes,
  SECRET_BYTES_MAX,
  toSecret,
} from "@dunlin/access";
import { StartupError } from "@dunlin/runtime";

/** One reading of a connectors file. It goes on past a fault, so that one run shows them all. */
export interface Reading {
  readonly path: string;
  /** False for an edge, which may not have the secrets and certificates that the file names. */
  readonly opensFiles: boolean;
  readonly namedPaths: string[];
  readonly faults: { readonly line: number; readonly cause: string }[];
}

/** Undefined if the text is not what `expected` describes. */
export interface Shape<T> {
  readonly expected: string;
  parse(text: string): T | undefined;
}

/** The keys of one connector. A value with a fault reads as absent, and no value is ever quoted. */
export class Fields {
  readonly #asked = new Set<string>();

  constructor(
    private readonly source: Reading,
    readonly name: string,
    private readonly line: number,
    private readonly entries: ReadonlyMap<string, DocumentEntry>,
  ) {}

  has(key: string): boolean {
    return this.entries.has(key);
  }

  fault(key: string, cause: string, line = this.entries.get(key)?.line ?? this.line): undefined {
    this.source.faults.push({ line, cause: `in "${this.name}", "${key}" ${cause}` });
    return undefined;
  }

  node(key: string): DocumentNode | undefined {
    this.#asked.add(key);
    return this.entries.get(key)?.node;
  }

  text(key: string): string | undefined {
    const node = this.node(key);
    return node && this.textOf(key, node, this.entries.get(key)!.line);
  }

  textOf(key: string, { text, style }: DocumentNode, line: number): string | undefined {
    const fault = (cause: string): undefined => this.fault(key, cause, line);
    if (text === undefined) return fault("must be one value");
    if (text === "" || (style === "plain" && /^(~|null)$/i.test(text))) {
      return fault('has no value; quote one that starts with "#" or "&"');
    }
    if (/^[“‘„«].*[”’“»]$/.test(text))
      return fault("is in curly quotation marks; use straight ones");
    const value = style === "lines" ? text.trimEnd() : text;
    return /\p{Control}/u.test(value) ? fault("must be one line of text") : value;
  }

  read<T>(key: string, shape: Shape<T>): T | undefined {
    const text = this.text(key);
    if (text === undefined) return undefined;
    return shape.parse(text) ?? this.fault(key, `must be ${shape.expected}`);
  }

  /** A path is relative to the connectors file. */
  path(key: string): string | undefined {
    const text = this.text(key);
    if (text === undefined || !this.source.opensFiles) return undefined;
    const path = resolve(dirname(this.source.path), text.replace(/^~(?=\/)/, homedir()));
    this.source.namedPaths.push(path);
    return path;
  }

  /** Runs a read of the file that the key names. */
  open<T>(key: string, read: () => T): T | undefined {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof StartupError)) throw error;
      return this.fault(key, `cannot be used: ${error.message.replace(/\.$/, "")}`);
    }
  }

  /** From `key`, or from the file that `key-file` names. */
  secret(key: string): string | undefined {
    const fileKey = `${key}-file`;
    const [text, path] = [this.text(key), this.path(fileKey)];
    if (this.has(key) && this.has(fileKey)) {
      return this.fault(fileKey, `and "${key}" are both set; keep one`);
    }
    if (text !== undefined && isPlaceholder(text)) return this.fault(key, PLACEHOLDER_ADVICE);
    if (path === undefined) return text;
    return this.open(fileKey, () => toSecret(readFileBytes(path, SECRET_BYTES_MAX), path));
  }

  /** The key by which a secret is given, if it is. */
  keyOfSecret(key: string): string | undefined {
    return [key, `${key}-file`].find((each) => this.has(each));
  }

  /** Call it last. A misspelt key must not pass: it may be the one that turns a safeguard on. */
  refuseOtherKeys(type: string): void {
    const plain = (key: string): string => key.toLowerCase().replace(/[-_]/g, "");
    for (const [key, { line }] of this.entries) {
      if (this.#asked.has(key)) continue;
      // Only the name: with a space missing, a secret would be a part of the key.
      const name = /^[\w.-]*/.exec(key)![0];
      const meant = [...this.#asked].find((each) => plain(each) === plain(name));
      const advice = meant === undefined ? "" : `; write "${meant}: "`;
      this.fault(name, `is not a key of a connector of type ${type}${advice}`, line);
    }
  }
}

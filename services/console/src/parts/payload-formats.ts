// A payload as text, as JSON and as hex.
import type { views } from "@dunlin/admin";

const HEX_ROW_BYTES = 8;
/** Deeper levels are indented no further, or nested brackets would grow with their square. */
const JSON_INDENTS_MAX = 16;
const JSON_TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:]+/g;

export interface DecodedPayload {
  readonly bytes: Uint8Array;
  /** With U+FFFD for each byte that is not UTF-8. */
  readonly text: string;
  readonly isUtf8: boolean;
}

/** The API sends base64 for control characters too, so that alone does not rule out UTF-8. */
export function decodePayload(
  message: Pick<views.Message, "payload" | "encoding" | "isTruncated">,
): DecodedPayload {
  const { payload, encoding, isTruncated } = message;
  if (encoding === "utf8")
    return { bytes: new TextEncoder().encode(payload), text: payload, isUtf8: true };
  const bytes = Uint8Array.from(atob(payload), (character) => character.charCodeAt(0));
  // As a stream, since the cut may fall within a character.
  const decode = (fatal: boolean): string =>
    new TextDecoder("utf-8", { fatal, ignoreBOM: true }).decode(bytes, { stream: isTruncated });
  try {
    return { bytes, text: decode(true), isUtf8: true };
  } catch {
    return { bytes, text: decode(false), isUtf8: false };
  }
}

/**
 * Undefined unless the text is JSON. Only the blanks between tokens change: parsing and printing
 * would round big numbers, and reorder or merge keys.
 */
export function indentJson(text: string): string | undefined {
  try {
    JSON.parse(text);
  } catch {
    return undefined;
  }
  let depth = 0;
  const newLine = (step: number): string =>
    `\n${"  ".repeat(Math.min((depth += step), JSON_INDENTS_MAX))}`;
  const tokens = text.match(JSON_TOKEN)!.map((token) => {
    if (token === "{" || token === "[") return token + newLine(1);
    if (token === "}" || token === "]") return newLine(-1) + token;
    if (token === ",") return token + newLine(0);
    if (token === ":") return ": ";
    return token.startsWith('"') ? token : token.replace(/\s/g, "");
  });
  return tokens.join("");
}

export function toHex(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join(" ");
}

/** Rows of an offset, the bytes, and those of them that are printable ASCII. */
export function hexDump(bytes: Uint8Array): string {
  const rows = [];
  for (let at = 0; at < bytes.length; at += HEX_ROW_BYTES) {
    const row = bytes.subarray(at, at + HEX_ROW_BYTES);
    const offset = at.toString(16).padStart(4, "0");
    const ascii = String.fromCharCode(...row).replace(/[^ -~]/g, ".");
    rows.push(`${offset}  ${toHex(row).padEnd(3 * HEX_ROW_BYTES)} ${ascii}`);
  }
  return rows.join("\n");
}

/** Undefined unless the text is pairs of hex digits, with or without blanks between them. */
export function hexToBase64(text: string): string | undefined {
  if (text.replace(/[\da-f]{2}|\s/gi, "") !== "") return undefined;
  const pairs = text.match(/\S\S/g) ?? [];
  return btoa(pairs.map((pair) => String.fromCharCode(parseInt(pair, 16))).join(""));
}

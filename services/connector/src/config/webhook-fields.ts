import { isPlaceholder, PLACEHOLDER_ADVICE } from "@dunlin/access";
import type { Fields } from "./fields.ts";

/** Standard Webhooks asks for no fewer. */
const KEY_BYTES_MIN = 24;
const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
const OWN_HEADER = /^(webhook-.*|content-(type|length|encoding)|transfer-encoding|connection)$/;

export const isHeaderValue = (text: string): boolean => /^[ -~]*$/.test(text);

/** Each is base64, with or without `whsec_`. There may be several, with spaces between. */
export function readSigningKeys(fields: Fields): Buffer[] {
  const texts = fields.secret("secret")?.trim().split(/ +/) ?? [];
  const encoded = texts.map((text) => text.replace(/^whsec_/, ""));
  const keys = encoded.map((text) => Buffer.from(text, "base64"));
  const isBase64 = encoded.every((text) => /^[A-Za-z\d+/]+={0,2}$/.test(text));
  if (!isBase64 || keys.some((key) => key.length < KEY_BYTES_MIN)) {
    fields.fault(
      fields.keyOfSecret("secret")!,
      `must hold at least ${KEY_BYTES_MIN} bytes in base64; ` +
        "make one with: echo whsec_$(openssl rand -base64 32)",
    );
  }
  return keys;
}

/** By their names in lower case. */
export function readHeaders(fields: Fields): Record<string, string> {
  const node = fields.node("headers");
  if (node !== undefined && node.entries === undefined) {
    fields.fault("headers", 'must hold names and values, such as "X-Site: north"');
  }
  const headers: [string, string][] = [];
  for (const [given, { line, node: valueNode }] of node?.entries ?? []) {
    const name = given.toLowerCase();
    const value = fields.textOf("headers", valueNode, line);
    const problem = value === undefined ? undefined : headerProblem(name, value);
    if (problem !== undefined) fields.fault("headers", problem, line);
    else if (value !== undefined) headers.push([name, value]);
  }
  return Object.fromEntries(headers);
}

function headerProblem(name: string, value: string): string | undefined {
  if (!HEADER_NAME.test(name)) return "has a name that HTTP does not allow";
  if (OWN_HEADER.test(name)) return `cannot set ${name}, which Dunlin sets`;
  if (isPlaceholder(value.replace(/^Bearer /, ""))) return PLACEHOLDER_ADVICE;
  return isHeaderValue(value) ? undefined : "must have values in ASCII";
}

import { homedir } from "node:os";
import { toBytes, toSeconds } from "@dunlin/access";
import { z } from "zod";

/**
 * A kind of value. Flags, variables and the file all supply text, so that one spelling means the
 * same everywhere, and `String(value)` parses back to the value, which is how children get theirs.
 */
export interface Kind<T> {
  /** Stands for the value in `--help`. */
  readonly placeholder: string;
  /** Completes "must be ...". */
  readonly expected: string;
  readonly type: z.ZodType<T, string>;
  /** Secrets are never printed, a path in a file is relative to it, a list may be a YAML list. */
  readonly traits?: readonly ("secret" | "path" | "list" | "switch")[];
}

const trimmed = z.string().trim();
const within = (min: number, max: number): z.ZodNumber => z.number().min(min).max(max);
const range = (min: number | string, max: number | string | undefined): string =>
  max === undefined ? `of at least ${min}` : `from ${min} to ${max}`;

export function count(min: number, max?: number): Kind<number> {
  return {
    placeholder: "number",
    expected: `a whole number ${range(min, max)}`,
    type: trimmed
      .regex(/^\d+$/)
      .transform(Number)
      .pipe(within(min, max ?? Number.MAX_SAFE_INTEGER)),
  };
}

export const port: Kind<number> = { ...count(0, 65_535), placeholder: "port" };

export function seconds(min: number, max: number): Kind<number> {
  // Mosquitto's "2m" is two months. Where that would be in range, it could mean either.
  const isLong = max > toSeconds("31d");
  const units = isLong ? '30min, 12h or 14d; "m" could be minutes or months' : "90s, 5m or 1h";
  return {
    placeholder: "seconds",
    expected: `a number of seconds ${range(min, max)} (or a time such as ${units})`,
    type: trimmed
      .refine((text) => !isLong || !/^[\d.]+ ?m$/.test(text))
      .transform(toSeconds)
      .pipe(within(min, max)),
  };
}

/** For times that go into an MQTT packet. */
export function wholeSeconds(min: number, max: number): Kind<number> {
  const { placeholder, expected, type } = seconds(min, max);
  return {
    placeholder,
    expected: expected.replace("a number", "a whole number"),
    type: type.refine(Number.isInteger),
  };
}

export function size(min: string, max?: string): Kind<number> {
  const bytesMax = max === undefined ? Number.MAX_SAFE_INTEGER : toBytes(max);
  return {
    placeholder: "size",
    expected: `a size ${range(min, max)} (in bytes, kB, MB, GB, KiB, MiB or GiB)`,
    type: trimmed.transform(toBytes).pipe(within(toBytes(min), bytesMax).int()),
  };
}

export function choice<const T extends string>(...choices: T[]): Kind<T> {
  return {
    placeholder: "name",
    expected: new Intl.ListFormat("en-GB", { type: "disjunction" }).format(choices),
    type: trimmed.toLowerCase().pipe(z.enum(choices)),
  };
}

export const onOrOff: Kind<boolean> = {
  placeholder: "bool",
  expected: "true or false",
  type: trimmed.pipe(z.stringbool()),
  traits: ["switch"],
};

export const address: Kind<string> = {
  placeholder: "address",
  expected: "an IP address or a host name, with no port",
  type: trimmed
    .transform((text) => text.replace(/^\[(.*)\]$/, "$1"))
    .pipe(z.union([z.ipv6(), z.hostname()])),
};

export const path: Kind<string> = {
  placeholder: "path",
  expected: "a path",
  // No shell expands the "~" of a file or of --flag=~/path.
  type: z
    .string()
    .min(1)
    .transform((text) => text.replace(/^~(?=\/|$)/, () => homedir())),
  traits: ["path"],
};

export const secret: Kind<string> = {
  placeholder: "secret",
  expected: "some text",
  type: z.string().min(1),
  traits: ["secret"],
};

/** A secret that an HTTP header can carry unchanged. */
export const bearerToken: Kind<string> = {
  ...secret,
  expected: "printable ASCII, with no space at either end",
  type: z.string().regex(/^(?! )[ -~]+(?<! )$/),
};

/** Whether a value is taken as written, whatever it would mean in YAML. */
export function isLiteral(kind: Kind<unknown>): boolean {
  return kind === secret || kind === bearerToken;
}

export const text: Kind<string> = {
  placeholder: "text",
  expected: "some text",
  type: trimmed.min(1),
};

/** Never printed, since its query may hold a key. */
export const httpUrl: Kind<string> = {
  placeholder: "url",
  expected: "an http or https URL, with no user or password",
  type: trimmed.refine((text) => /^https?:\/\/[^/@]+\//.test(URL.parse(text)?.href ?? "")),
  traits: ["secret"],
};

function listOf<T>(item: z.ZodType<T, string>): z.ZodType<T[], string> {
  return trimmed.transform((text) => text.split(/\s*,\s*/)).pipe(z.array(item));
}

export function choices<const T extends string>(...names: T[]): Kind<T[]> {
  const { expected, type } = choice(...names);
  return {
    placeholder: "names",
    expected: `a list of ${expected}`,
    type: listOf(type),
    traits: ["list"],
  };
}

function isNatsUrl(text: string): boolean {
  try {
    const url = new URL(text.includes("://") ? text : `nats://${text}`);
    decodeURIComponent(url.href);
    // A raw "#", "?" or "/" in a password would turn a part of it into the host, which is logged.
    const rest = url.pathname.replace(/^\/$/, "") + url.search + url.hash;
    return ["nats:", "tls:"].includes(url.protocol) && url.hostname !== "" && rest === "";
  } catch {
    return false;
  }
}

export const natsUrls: Kind<string[]> = {
  placeholder: "urls",
  expected: "a list of URLs such as nats://127.0.0.1:4222, with any password percent-encoded",
  type: listOf(z.string().refine(isNatsUrl)),
  traits: ["secret", "list"],
};

/** Spelt as a browser sends it: lower case, with no default port and no trailing slash. */
function toOrigin(text: string): string | undefined {
  if (text === "*") return text;
  const url = URL.parse(text);
  if (!url?.host || url.host.includes("*") || url.pathname.length > 1) return undefined;
  return `${url.protocol}//${url.host}`;
}

export const origins: Kind<string[]> = {
  placeholder: "origins",
  expected: 'a list of origins such as https://app.example.com, or "*"',
  type: listOf(z.string().transform(toOrigin).pipe(z.string())),
  traits: ["list"],
};

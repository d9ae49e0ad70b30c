// IAM's condition operators, without their "Not", "IfExists" and set prefixes.
import { BlockList, isIP } from "node:net";
import { globMatches, type Glob } from "./glob.ts";
import { type Fault, type Key, parseTemplate, type Request, VARIABLE } from "./policy-keys.ts";
import { canBeOfType, covers, parseResource, TYPES } from "./policy-resource.ts";

/** Whether one value of a key matches one value of the policy. */
export type Comparison = (actual: string, request: Request) => boolean;

export interface Operator {
  /** The kinds of key that it can compare. */
  readonly kinds: readonly Key["kind"][];
  /** Its opposite, which holds when none of the policy's values matches. */
  readonly negation?: string;
  /** `isStrict`: a value that could never match would make the policy grant more. */
  parse(text: string, key: Key, fault: Fault, isStrict: boolean): Comparison;
}

const TEXTS = ["text", "list"] as const;
const NUMBER = /^[+-]?\d+(\.\d+)?$/;
const DATE = /^\d{4}-\d\d(-\d\d(?<time>T\d\d:\d\d(:\d\d(\.\d+)?)?(?<zone>Z|[+-]\d\d:\d\d)?)?)?$/;

const notA = (text: string, what: string, fault: Fault): Error =>
  fault(`${JSON.stringify(text)} is not ${what}`);

/** NaN, which is neither more nor less than anything, if it is not one. */
function numberOf(text: string): number {
  return NUMBER.test(text) ? Number(text) : NaN;
}

/** Of a date in ISO 8601, which is in UTC unless it says otherwise, or in seconds since 1970. */
export function secondsOf(text: string): number {
  const groups = DATE.exec(text)?.groups;
  if (groups === undefined) return numberOf(text);
  return Date.parse(groups.time && !groups.zone ? `${text}Z` : text) / 1000;
}

const ORDERS: Record<string, (actual: number, wanted: number) => boolean> = {
  Equals: (actual, wanted) => actual === wanted,
  LessThan: (actual, wanted) => actual < wanted,
  LessThanEquals: (actual, wanted) => actual <= wanted,
  GreaterThan: (actual, wanted) => actual > wanted,
  GreaterThanEquals: (actual, wanted) => actual >= wanted,
};

function ordered(
  family: string,
  what: string,
  read: (text: string) => number,
): [string, Operator][] {
  return Object.entries(ORDERS).map(([order, holds]) => [
    family + order,
    {
      kinds: [...TEXTS, "time"],
      negation: order === "Equals" ? `${family}NotEquals` : undefined,
      parse(text, key, fault) {
        const wanted = read(text);
        if (Number.isNaN(wanted)) throw notA(text, what, fault);
        const readActual = key.kind === "time" ? secondsOf : read;
        return (actual) => holds(readActual(actual), wanted);
      },
    },
  ]);
}

function stringEquals(text: string, { shape }: Key, fault: Fault): Comparison {
  if (shape && !VARIABLE.test(text) && !shape[0].test(text)) throw notA(text, shape[1], fault);
  return matching(parseTemplate(text, fault, (literal) => [literal]));
}

function stringEqualsIgnoreCase(text: string, _: Key, fault: Fault): Comparison {
  const parts = parseTemplate(text, fault, (literal) => [literal.toLowerCase()]);
  const isMatch = matching(
    parts.map((part) =>
      typeof part === "function" ? (request: Request) => part(request)?.toLowerCase() : part,
    ),
  );
  return (actual, request) => isMatch(actual.toLowerCase(), request);
}

function matching(glob: Glob<Request>): Comparison {
  return (actual, request) => globMatches(glob, actual, request);
}

export function parseBoolean(text: string, fault: Fault): boolean {
  if (!/^(true|false)$/i.test(text)) throw notA(text, '"true" or "false"', fault);
  return text.toLowerCase() === "true";
}

function bool(text: string, _: Key, fault: Fault): Comparison {
  const wanted = String(parseBoolean(text, fault));
  return (actual) => actual.toLowerCase() === wanted;
}

function binaryEquals(text: string, _: Key, fault: Fault): Comparison {
  if (Buffer.from(text, "base64").toString("base64") !== text) throw notA(text, "base64", fault);
  return (actual) => actual === text;
}

function ipAddress(text: string, _: Key, fault: Fault): Comparison {
  const [, network = "", length] = /^([^/%]*)(?:\/(\d+))?$/.exec(text) ?? [];
  const version = isIP(network);
  const [family, bitsMax] = version === 4 ? (["ipv4", 32] as const) : (["ipv6", 128] as const);
  const bits = Number(length ?? bitsMax);
  if (version === 0 || bits > bitsMax)
    throw notA(text, "an address, or a range such as 192.0.2.0/24", fault);
  const range = new BlockList();
  range.addSubnet(network, bits, family);
  return (actual) => isIP(actual) === version && range.check(actual, family);
}

/** A colon that is not inside a variable. */
const ARN_SEPARATOR = /(?<!\$\{[^}]*):/;

/** Each of an ARN's six parts is matched by itself. IAM's ArnEquals takes wildcards too. */
function arnLike(text: string, key: Key, fault: Fault, isStrict: boolean): Comparison {
  if (key.kind === "topic") {
    const resource = parseResource(text, isStrict ? "condition" : undefined, fault);
    if (!canBeOfType(resource, TYPES.publish)) throw notA(text, "a topic/NAME resource", fault);
    return (topic, request) => covers(resource, TYPES.publish + topic, request);
  }
  const sixParts = (parts: string[]): string[] => [...parts.slice(0, 5), parts.slice(5).join(":")];
  const written = text.split(ARN_SEPARATOR);
  if (written.length < 6) throw notA(text, "an ARN", fault);
  const globs = sixParts(written).map((part) => parseTemplate(part, fault));
  return (actual, request) => {
    const parts = actual.split(":");
    return (
      parts.length >= 6 &&
      sixParts(parts).every((part, at) => globMatches(globs[at]!, part, request))
    );
  };
}

export const OPERATORS: ReadonlyMap<string, Operator> = new Map<string, Operator>([
  ["StringEquals", { kinds: TEXTS, negation: "StringNotEquals", parse: stringEquals }],
  [
    "StringEqualsIgnoreCase",
    { kinds: TEXTS, negation: "StringNotEqualsIgnoreCase", parse: stringEqualsIgnoreCase },
  ],
  [
    "StringLike",
    {
      kinds: TEXTS,
      negation: "StringNotLike",
      parse: (text, _, fault) => matching(parseTemplate(text, fault)),
    },
  ],
  ...ordered("Numeric", "a number", numberOf),
  ...ordered("Date", "a date such as 2030-01-31T12:00:00Z", secondsOf),
  ["Bool", { kinds: TEXTS, parse: bool }],
  ["BinaryEquals", { kinds: TEXTS, parse: binaryEquals }],
  ["IpAddress", { kinds: TEXTS, negation: "NotIpAddress", parse: ipAddress }],
  ["ArnEquals", { kinds: [...TEXTS, "topic"], negation: "ArnNotEquals", parse: arnLike }],
  ["ArnLike", { kinds: [...TEXTS, "topic"], negation: "ArnNotLike", parse: arnLike }],
]);

// Topics as subjects. A level is a token, as in NATS's own MQTT listener: "." is "//" and an empty
// level is "/". That listener never writes a "/" before another character, so that is our escape.
import { hash } from "node:crypto";
import { isReservedSubject } from "../../config/reserved-subjects.ts";

/** A line of NATS's protocol over 4 KB ends the connection, and it holds a reply's subject too. */
const SUBJECT_BYTES_MAX = 2048;
/** In a subject that is too long, a token over this size is replaced by its hash. */
const TOKEN_BYTES_MAX = 128;
const HASHED = "/~";

const SPECIAL = /[. *>\p{Control}]|^\/|\/\/|\/$/u;
const ESCAPED = /[^!-\u{10ffff}]|[*>\x7f]/gu;
/** The codes are those of " ", "*", ">", and the first letters of reserved subjects. */
const TOKEN = /^(?:[^/]|\/\/|\/(?:20|2A|3E|24|5F|64))+$/;

const escape = (character: string): string =>
  `/${character.charCodeAt(0).toString(16).toUpperCase().padStart(2, "0")}`;
const tokenOf = (level: string): string =>
  level === "" ? "/" : level.replace(ESCAPED, escape).replaceAll(".", "//");
const hashed = (text: string): string => HASHED + hash("sha256", text, "hex").slice(0, 32);
const isLong = (token: string): boolean => Buffer.byteLength(token) > TOKEN_BYTES_MAX;
const fits = (subject: string): boolean =>
  subject.length * 3 <= SUBJECT_BYTES_MAX || Buffer.byteLength(subject) <= SUBJECT_BYTES_MAX;

function under(prefix: string, tokens: string): string {
  if (prefix !== "") return `${prefix}.${tokens}`;
  return isReservedSubject(tokens) ? escape(tokens) + tokens.slice(1) : tokens;
}

/** Never a wildcard, and never a reserved subject. No two topics share one. */
export function subjectOf(prefix: string, topic: string): string {
  const subject = under(
    prefix,
    SPECIAL.test(topic) ? topic.split("/").map(tokenOf).join(".") : topic.replaceAll("/", "."),
  );
  if (fits(subject)) return subject;

  // Each level keeps its place if it can, so that the subject still matches its stream.
  const start = prefix === "" ? "" : `${prefix}.`;
  const tokens = subject.slice(start.length).split(".");
  const short = start + tokens.map((token) => (isLong(token) ? hashed(token) : token)).join(".");
  if (fits(short)) return short;
  const head = Buffer.from(short).subarray(0, SUBJECT_BYTES_MAX - TOKEN_BYTES_MAX);
  return head.toString("utf8", 0, head.lastIndexOf(".") + 1) + hashed(topic);
}

/**
 * Undefined if no topic has this subject. One that was shortened needs the topic that came with it,
 * which is believed only if it leads to the same subject.
 */
export function topicOf(prefix: string, subject: string, claimed?: string): string | undefined {
  if (prefix === "" ? isReservedSubject(subject) : !subject.startsWith(`${prefix}.`)) {
    return undefined;
  }
  const tokens = subject.slice(prefix === "" ? 0 : prefix.length + 1).split(".");
  if (tokens.every((token) => token === "/" || TOKEN.test(token))) {
    return tokens.map(levelOf).join("/");
  }
  return claimed && subjectOf(prefix, claimed) === subject ? claimed : undefined;
}

function levelOf(token: string): string {
  if (token === "/") return "";
  return token.replace(/\/(\/|..)/g, (_, code: string) =>
    code === "/" ? "." : String.fromCharCode(parseInt(code, 16)),
  );
}

/** The wildcard subjects that cover a filter. They may cover more, so a reader checks the topic too. */
export function patternsOf(prefix: string, filter: string): string[] {
  const tokens = filter.split("/").map((level) => {
    if (level === "#") return ">";
    // The escape of a reserved first token makes it two bytes longer.
    return level === "+" || isLong(`${tokenOf(level)}..`) ? "*" : tokenOf(level);
  });
  // "a/#" matches "a" too, which "a.>" does not.
  const parent = tokens.at(-1) === ">" && tokens.length > 1 ? [tokens.slice(0, -1)] : [];
  return [tokens, ...parent].map((each) => under(prefix, each.join(".")));
}

/** Whether some subject matches both. Either may have no wildcard. */
export function overlap(a: string, b: string): boolean {
  const [left, right] = [a.split("."), b.split(".")];
  for (let at = 0; at < left.length && at < right.length; at++) {
    if (left[at] === ">" || right[at] === ">") return true;
    if (left[at] !== right[at] && left[at] !== "*" && right[at] !== "*") return false;
  }
  return left.length === right.length;
}

/** Widens patterns until no two overlap: a consumer refuses those, and subscribers would get copies. */
export function disjoint(patterns: readonly string[]): string[] {
  const result: string[] = [];
  for (let pattern of patterns) {
    for (let at; (at = result.findIndex((other) => overlap(pattern, other))) >= 0;) {
      pattern = union(pattern, result.splice(at, 1)[0]!);
    }
    result.push(pattern);
  }
  return result.sort();
}

/** Of two that overlap. */
function union(a: string, b: string): string {
  const right = b.split(".");
  const tokens: string[] = [];
  for (const [at, token] of a.split(".").entries()) {
    if (token === ">" || right[at] === ">") return [...tokens, ">"].join(".");
    tokens.push(token === right[at] ? token : "*");
  }
  return tokens.join(".");
}

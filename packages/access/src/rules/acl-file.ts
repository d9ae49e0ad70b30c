import { filterProblem } from "@dunlin/topic";
import type { Verdict } from "../access.ts";
import { eachLine, faultAt, refuseEmpty, refuseUnseen, type TextFile } from "../files/text-file.ts";
import { findSlip, NAME_SLIPS, type Slip } from "./slips.ts";

const MODES = ["read", "write", "readwrite", "deny"] as const;
type Mode = (typeof MODES)[number];

/** A `topic` or `pattern` line of a Mosquitto ACL file. */
export interface AclRule extends Verdict {
  readonly isPattern: boolean;
  /** Whose `topic` line it is; unset before the first `user` line. */
  readonly username: string | undefined;
  readonly mode: Mode;
  readonly filter: string;
}

const LINE_SLIPS: readonly Slip[] = [
  [/\s#./, "a comment must have a line of its own"],
  [/\s(topic|pattern)\s+(read|write|readwrite|deny)\s/, "each rule must have a line of its own"],
];

/** These would make a grant on some other topic out of what was meant to limit one. */
const FILTER_SLIPS: readonly Slip[] = [
  [/^(read|write|readwrite|deny)\s|\sdeny$/, `give one of ${MODES.join(", ")}, before the topic`],
];

const DENIED_FILTER_SLIPS: readonly Slip[] = [
  ...NAME_SLIPS,
  [/\*/, '"*" is not a wildcard here; write "+" for one level, or "#" for all below'],
  [/^\$share\//, "a rule is checked against topics, so leave out $share/GROUP/"],
  [/\s(topic|pattern|user)\s/, "each rule must have a line of its own"],
];
const DENIED_TOPIC_SLIPS: readonly Slip[] = [
  ...DENIED_FILTER_SLIPS,
  [/%[cu]/, 'only a "pattern" line fills in %c and %u'],
];
const DENIED_PATTERN_SLIPS: readonly Slip[] = [
  ...DENIED_FILTER_SLIPS,
  // Two hexadecimal digits are percent-encoding, which real topics have.
  [/%(?![cu]|[\dA-Fa-f]{2})[A-Za-z]/, "the only variables are %c and %u"],
];
const DENIED_USER_SLIPS: readonly Slip[] = [
  ...NAME_SLIPS,
  [/\*|%[cu]|^[#+]$/, 'a "user" line takes no wildcard or variable; "pattern" is for everyone'],
  [/,/, 'a "user" line names one user'],
  [/^[:=]|:$/, 'write "user NAME", with no ":" or "="'],
];

export function parseAclFile(file: TextFile): AclRule[] {
  refuseEmpty(file, 'to grant nothing to anyone, write a comment in it, such as "# nobody"');
  refuseUnseen(file);
  const rules: AclRule[] = [];
  let user: { name: string; line: number } | undefined;
  for (const { number, text } of eachLine(file)) {
    const fault = (cause: string): Error => faultAt(file.path, number, cause);
    const [keyword, rest] = splitWord(text);
    if (!["user", "topic", "pattern"].includes(keyword)) {
      // Not quoted: this may be a password file, named by mistake.
      throw fault('a line must start with "user", "topic", "pattern" or "#"');
    }
    if (rest === "") throw fault(`nothing follows "${keyword}"`);
    const slip = findSlip(LINE_SLIPS, rest);
    if (slip !== undefined) throw fault(slip);
    if (keyword === "user") {
      if (/\s(topic|pattern)\s/.test(rest)) throw fault("each rule must have a line of its own");
      user = { name: rest, line: number };
      continue;
    }

    const isPattern = keyword === "pattern";
    const { mode, filter } = parseRule(rest, isPattern, fault);
    if (user && mode === "deny" && !isPattern) {
      const userSlip = findSlip(DENIED_USER_SLIPS, user.name);
      const effect = `the denial on line ${number} would apply to nobody`;
      if (userSlip !== undefined) throw faultAt(file.path, user.line, `${effect}: ${userSlip}`);
    }
    const rule = `${file.path}:${number}: ${text}`;
    rules.push({ isAllowed: mode !== "deny", rule, isPattern, username: user?.name, mode, filter });
  }
  return rules;
}

function parseRule(
  text: string,
  isPattern: boolean,
  fault: (cause: string) => Error,
): Pick<AclRule, "mode" | "filter"> {
  if (isMode(text.toLowerCase())) throw fault(`no topic follows "${text}"`);
  if (/^deny[:=,$+%]/i.test(text)) throw fault('a space must follow "deny"');
  const words = splitWord(text);
  const [mode, filter] = words[1] === "" ? ["readwrite", text] : words;
  if (!isMode(mode)) throw fault(`${JSON.stringify(mode)} must be one of ${MODES.join(", ")}`);
  const problem = filterProblem(filter, Infinity) ?? findSlip(FILTER_SLIPS, filter);
  if (problem !== undefined) throw fault(problem);

  const slips = isPattern ? DENIED_PATTERN_SLIPS : DENIED_TOPIC_SLIPS;
  const slip = mode === "deny" ? findSlip(slips, filter) : undefined;
  if (slip !== undefined) throw fault(`this would deny nothing: ${slip}`);
  return { mode, filter };
}

function splitWord(text: string): [word: string, rest: string] {
  const end = text.search(/\s|$/);
  return [text.slice(0, end), text.slice(end).trimStart()];
}

function isMode(word: string): word is Mode {
  return (MODES as readonly string[]).includes(word);
}

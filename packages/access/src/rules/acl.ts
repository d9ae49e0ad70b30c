import { FilterTrie, hasWildcard, matches } from "@dunlin/topic";
import type { Action, Permits, Verdict } from "../access.ts";
import type { AclRule } from "./acl-file.ts";
import { allowed, denied, RulePermits } from "./permits.ts";

const UNCHECKED = allowed("an ACL file checks publishing and receiving only");
const NO_RULE = denied("no line of the ACL file grants it");
const WILD_NAME = denied("patterns refuse a client id or user name with +, # or /");

const VARIABLE = /%[cu]/;

// Each user's rules have a root of the trie, and patterns have one, where a variable is a "+".
const rootOf = (username: string | undefined): string =>
  username === undefined ? "anonymous" : `user ${username}`;
const PATTERNS = "patterns";
/** The key of patterns such as `$%u/#`. No topic has a U+0000, so only `get` finds it. */
const DOLLAR_PATTERNS = "\0";

/** A Mosquitto ACL, indexed so that a check costs the same however many rules there are. */
export class Acl {
  readonly #trie = new FilterTrie<AclRule[]>();

  constructor(rules: readonly AclRule[]) {
    for (const rule of rules) {
      if (rule.isPattern) this.#addPattern(rule);
      else this.#add(rootOf(rule.username), rule.filter, rule);
    }
  }

  permitsOf(username: string | undefined, clientId: string): Permits {
    return new AclPermits(this.#trie, username, clientId);
  }

  #addPattern(rule: AclRule): void {
    const levels = rule.filter.split("/");
    // A "+" would not match a "$" topic, which a rule that starts with "$" must.
    const isDollar = rule.filter.startsWith("$") && VARIABLE.test(levels[0]!);
    const shape = levels.map((level) => (VARIABLE.test(level) ? "+" : level));
    this.#add(PATTERNS, isDollar ? DOLLAR_PATTERNS : shape.join("/"), rule);
  }

  #add(root: string, filter: string, rule: AclRule): void {
    const rules = this.#trie.get(root, filter);
    if (rules) rules.push(rule);
    else this.#trie.set(root, filter, [rule]);
  }
}

class AclPermits extends RulePermits {
  readonly #root: string;
  /** Such a name, put into a pattern, would reach into the topics of other clients. */
  readonly #hasWildName: boolean;

  constructor(
    private readonly trie: FilterTrie<AclRule[]>,
    private readonly username: string | undefined,
    private readonly clientId: string,
  ) {
    super();
    this.#root = rootOf(username);
    const names = clientId + (username ?? "");
    this.#hasWildName = hasWildcard(names) || names.includes("/");
  }

  explain(action: Action, topic: string): Verdict {
    if (action === "connect" || action === "subscribe") return UNCHECKED;
    const mode = action === "receive" ? "read" : "write";
    const own = this.#decide(this.trie.match(this.#root, topic), mode, topic);
    if (own !== undefined) return own;
    if (this.#hasWildName) return WILD_NAME;

    const patterns = this.trie.match(PATTERNS, topic);
    if (topic.startsWith("$")) patterns.push(this.trie.get(PATTERNS, DOLLAR_PATTERNS) ?? []);
    return this.#decide(patterns, mode, topic) ?? NO_RULE;
  }

  /** A denial wins over a grant, whichever line comes first. */
  #decide(candidates: AclRule[][], mode: "read" | "write", topic: string): AclRule | undefined {
    let grant: AclRule | undefined;
    for (const rules of candidates) {
      for (const rule of rules) {
        if (rule.isPattern && !this.#patternMatches(rule.filter, topic)) continue;
        if (rule.mode === "deny") return rule;
        if (rule.mode === mode || rule.mode === "readwrite") grant ??= rule;
      }
    }
    return grant;
  }

  #patternMatches(pattern: string, topic: string): boolean {
    if (this.username === undefined && pattern.includes("%u")) return false;
    if (this.clientId === "" && pattern.includes("%c")) return false;
    const fill = (name: string): string => (name === "%c" ? this.clientId : this.username!);
    return matches(pattern.replace(/%[cu]/g, fill), topic);
  }
}

import { readdirSync } from "node:fs";
import { join } from "node:path";
import { StartupError } from "@dunlin/runtime";
import type { Identity } from "../access.ts";
import { parseDocument, withoutTemplates } from "../files/document.ts";
import { Faults } from "../files/faults.ts";
import type { Source } from "../files/reloading.ts";
import { stampOf } from "../files/snapshot.ts";
import { faultAt, reading, refuseEmpty, type TextFile } from "../files/text-file.ts";
import { NameIndex } from "./name-index.ts";
import { parsePolicyFile } from "./policy-file.ts";
import { Policy } from "./policy.ts";
import { ATTACHMENTS, findStray, isRead, POLICY_EXTENSION } from "./stray-files.ts";
import { ANONYMOUS, userNames } from "./user-names.ts";

interface ParsedPolicy {
  readonly file: TextFile;
  readonly policy: Policy;
  readonly hasDeny: boolean;
}

interface Attachments {
  readonly byUser: NameIndex<string>;
  readonly anonymous: readonly string[];
  /** Every policy that the file names, also those that it gives to nobody. */
  readonly listed: ReadonlySet<string>;
}

export class Policies {
  constructor(
    private readonly byName: ReadonlyMap<string, Policy>,
    private readonly attachments: Attachments | undefined,
  ) {}

  /** Those that the identity came with, and those attached to its user. */
  namesOf({ username, policies = [] }: Identity): string[] {
    const { attachments } = this;
    const attached =
      username === undefined ? attachments?.anonymous : attachments?.byUser.matching(username);
    return [...new Set([...policies, ...(attached ?? [])])];
  }

  /** When the passing of time alone may change a verdict. */
  changesAtMs(): number[] {
    return [...this.byName.values()].flatMap((policy) => policy.changesAtMs);
  }

  get(name: string): Policy | undefined {
    return this.byName.get(name);
  }
}

/** A folder with a `NAME.json` for each policy, and a file that attaches them to users. */
export class PolicyFolder implements Source<Policies> {
  readonly setting = "policy-dir";
  /** By name, so that a change to one file does not parse them all again. */
  #parsed = new Map<string, ParsedPolicy>();
  /** The last search for a stray file, which is too dear to repeat at every poll. */
  #search: { readonly stamps: string; readonly stray: string | undefined } | undefined;

  constructor(
    private readonly folder: string,
    /** False if a token or the hook can name a client's policies. */
    private readonly needsAttachments: boolean,
    private readonly read: (path: string) => TextFile,
    private readonly warn: (warning: string) => void,
  ) {}

  /** A stray file is among them, so that its coming and its going are both changes. */
  paths(): string[] {
    const names = this.#list();
    const pathOf = (name: string): string => join(this.folder, name);
    const others = names.filter((name) => !isRead(name));
    const stamps = others.map((name) => name + stampOf(pathOf(name))).join();
    if (this.#search?.stamps !== stamps || this.#search.stray !== undefined) {
      this.#search = { stamps, stray: findStray(this.folder, names)?.path };
    }
    const { stray } = this.#search;
    return [...names.filter(isRead).map(pathOf), ...(stray === undefined ? [] : [stray])];
  }

  /** Throws all the faults of all the files at once. */
  load(): Policies {
    const names = this.#list();
    const faults = new Faults();
    const stray = findStray(this.folder, names);
    if (stray) faults.add(new StartupError(`${stray.path} would not be read: ${stray.advice}.`));

    const fileNames = names.filter((name) => isRead(name) && name !== ATTACHMENTS);
    const parsed = this.#parseAll(fileNames, faults);
    const path = join(this.folder, ATTACHMENTS);
    let attachments: Attachments | undefined;
    if (names.includes(ATTACHMENTS)) {
      const present = new Set(fileNames.map(policyNameOf));
      attachments = faults.attempt(() => parseAttachments(this.read(path), present, faults));
    } else if (this.needsAttachments) {
      faults.add(new StartupError(`${path} is missing: it says which users each policy is for.`));
    }

    for (const [name, { file, hasDeny }] of this.needsAttachments ? parsed : []) {
      if (!hasDeny || attachments?.listed.has(name) !== false) continue;
      const advice = `attach it in ${path}, or write "${name}: []" there if it is for nobody`;
      faults.add(faultAt(file.path, 1, `this policy has a Deny, and no users; ${advice}`));
    }
    faults.throwIfAny();
    return new Policies(
      new Map([...parsed].map(([name, { policy }]) => [name, policy])),
      attachments,
    );
  }

  #list(): string[] {
    return reading(this.folder, () => readdirSync(this.folder));
  }

  /** Leaves out those with a fault. */
  #parseAll(fileNames: readonly string[], faults: Faults): Map<string, ParsedPolicy> {
    const parsed = new Map<string, ParsedPolicy>();
    for (const fileName of fileNames) {
      faults.attempt(() => {
        const name = policyNameOf(fileName);
        const file = this.read(join(this.folder, fileName));
        const twin = parsed.get(name)?.file.path;
        if (twin) throw new StartupError(`${twin} and ${file.path} name one policy: keep one.`);
        const earlier = this.#parsed.get(name);
        const isSame = earlier?.file.path === file.path && earlier.file.text === file.text;
        parsed.set(name, isSame ? earlier : this.#parse(file));
      });
    }
    return (this.#parsed = parsed);
  }

  #parse(file: TextFile): ParsedPolicy {
    const { rules, warnings } = parsePolicyFile(file);
    for (const warning of warnings) this.warn(warning);
    return { file, policy: new Policy(rules), hasDeny: rules.some((rule) => !rule.isAllowed) };
  }
}

function policyNameOf(fileName: string): string {
  return fileName.replace(POLICY_EXTENSION, "");
}

function parseAttachments(
  file: TextFile,
  policies: ReadonlySet<string>,
  faults: Faults,
): Attachments {
  const advice = 'to attach no policy to anyone, write "{}"';
  refuseEmpty(file, advice);
  const { entries, line } = withoutTemplates(parseDocument(file), (name) => policies.has(name));
  if (entries === undefined) {
    throw faultAt(file.path, line, `expected lines such as "POLICY: [USER, USER]"; ${advice}`);
  }
  const byUser = new NameIndex<string>();
  const anonymous: string[] = [];
  for (const [policy, { line, node }] of entries) {
    if (!policies.has(policy)) {
      const cause = POLICY_EXTENSION.test(policy)
        ? 'name a policy without its ".json"'
        : `there is no ${JSON.stringify(`${policy}.json`)} beside it`;
      faults.add(faultAt(file.path, line, cause));
    }
    for (const { name } of faults.attempt(() => userNames(file, policy, node)) ?? []) {
      if (name === ANONYMOUS) anonymous.push(policy);
      else byUser.add(name, policy);
    }
  }
  return { byUser, anonymous, listed: new Set(entries.keys()) };
}

import { z } from "zod";
import type { TenantSettings } from "./access.ts";
import { toBytes } from "./files/byte-size.ts";
import {
  checkShape,
  type DocumentNode,
  parseDocument,
  withoutTemplates,
} from "./files/document.ts";
import { faultAt, type TextFile } from "./files/text-file.ts";
import { NameIndex } from "./rules/name-index.ts";
import { ACCOUNT, REGION } from "./rules/policy-resource.ts";
import type { AwsNamespace } from "./rules/policy-keys.ts";
import { ANONYMOUS, userNames } from "./rules/user-names.ts";

export const DEFAULT_TENANT = "default";
const DEFAULT_TENANT_SETTINGS: TenantSettings = { hashMatchesParent: true };

export const TENANT_NAME = /^[A-Za-z0-9][\w.-]{0,63}$/;
const NAME_RULE = 'must be 1 to 64 letters, digits, ".", "_" or "-", with a letter or digit first';

/** Holds the settings of every tenant that is not listed. */
const OTHERS = "*";

const atLeastOne = (parse: (text: string) => number, expected: string): z.ZodType<number> =>
  z
    .string()
    .refine((text) => Number.isSafeInteger(parse(text)) && parse(text) >= 1, expected)
    .transform(parse);
const count = atLeastOne(
  (text) => (/^\d+$/.test(text) ? Number(text) : NaN),
  "must be a whole number of at least 1",
);
const size = atLeastOne(toBytes, "must be a size, such as 500kB or 2MiB");

const tenant = z.strictObject({
  users: z.unknown().optional(),
  "max-connections": count.optional(),
  "max-message-rate": count.optional(),
  "max-byte-rate": size.optional(),
  "max-stored-bytes": size.optional(),
  "hash-matches-parent": z.stringbool("must be true or false").default(true),
  // With a slip in either, no Deny that names them would apply to the tenant.
  "aws-region": z.string().regex(REGION, "must be a region, such as eu-west-1").optional(),
  "aws-account": z.string().regex(ACCOUNT, "must be 12 digits").optional(),
});
const tenantsFile = z.record(
  z.string().refine(isTenantKey, NAME_RULE),
  z.preprocess((value) => value || {}, tenant),
);

function isTenantKey(name: string): boolean {
  return name === OTHERS || TENANT_NAME.test(name);
}

type Tenant = TenantSettings & AwsNamespace;

/** Which tenant each user is in, and each tenant's settings. */
export class Tenants {
  readonly #settings = new Map<string, Tenant>();
  readonly #byUser = new NameIndex<string>();

  /** With no file, there are no limits and every user is in the default tenant. */
  constructor(file?: TextFile) {
    if (file === undefined) return;
    // A failed export would otherwise put every user in one tenant.
    const advice = `for only one tenant, write "${DEFAULT_TENANT}:"`;
    const root = withoutTemplates(parseDocument(file), isTenantKey);
    const tenants = checkShape(file, root, tenantsFile);
    if (!root.entries?.size) throw faultAt(file.path, 1, `there is no tenant here; ${advice}`);
    for (const [name, { line, node }] of root.entries) {
      const problem = tenantNameProblem(name);
      if (problem !== undefined) throw faultAt(file.path, line, problem);
      const each = tenants[name]!;
      this.#settings.set(name, {
        connectionsMax: each["max-connections"],
        messageRateMax: each["max-message-rate"],
        byteRateMax: each["max-byte-rate"],
        storedBytesMax: each["max-stored-bytes"],
        hashMatchesParent: each["hash-matches-parent"],
        awsRegion: each["aws-region"],
        awsAccount: each["aws-account"],
      });
      const users = node.entries?.get("users");
      if (users) this.#addUsers(file, name, users.node);
    }
  }

  #addUsers(file: TextFile, tenantName: string, users: DocumentNode): void {
    for (const { name, line } of userNames(file, "users", users)) {
      const fault = (cause: string): Error => faultAt(file.path, line, cause);
      if (tenantName === OTHERS) throw fault(`"${OTHERS}" is no tenant, so it cannot have users`);
      if (name === ANONYMOUS) throw fault(`anonymous clients are always in "${DEFAULT_TENANT}"`);
      const [other = tenantName] = this.#byUser.exactly(name);
      if (other !== tenantName) throw fault(`${JSON.stringify(name)} is in "${other}" already`);
      this.#byUser.add(name, tenantName);
    }
  }

  /** Undefined if wildcards put the user in more than one: a guess could cross between tenants. */
  tenantOf(username: string | undefined): string | undefined {
    if (username === undefined) return DEFAULT_TENANT;
    const [named] = this.#byUser.exactly(username);
    if (named !== undefined) return named;
    const [first = DEFAULT_TENANT, second] = new Set(this.#byUser.matching(username));
    return second === undefined ? first : undefined;
  }

  all(): { listed: [name: string, TenantSettings][]; others: TenantSettings } {
    const listed = [...this.#settings].filter(([name]) => name !== OTHERS);
    return { listed, others: this.settingsOf(OTHERS) };
  }

  settingsOf(name: string): Tenant {
    return this.#settings.get(name) ?? this.#settings.get(OTHERS) ?? DEFAULT_TENANT_SETTINGS;
  }
}

function tenantNameProblem(name: string): string | undefined {
  if (Object.hasOwn(tenant.shape, name)) return `"${name}" must be indented, below its tenant`;
  const isMiscased = name !== DEFAULT_TENANT && name.toLowerCase() === DEFAULT_TENANT;
  return isMiscased ? `"${name}" is not the default tenant; write "${DEFAULT_TENANT}"` : undefined;
}

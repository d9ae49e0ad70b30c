import type { Action, Identity, Permits, Verdict } from "../access.ts";
import { globMatches, type Variables } from "./glob.ts";
import { denied, permitsNothing, RulePermits } from "./permits.ts";
import type { PolicyRule } from "./policy-file.ts";
import { TYPES, VARIABLES } from "./policy-resource.ts";

/** The namespace that a tenant stands for. A part that is unset matches whatever an ARN says. */
export interface AwsNamespace {
  readonly awsRegion?: string;
  readonly awsAccount?: string;
}

/** Twice what AWS allows. It bounds the cost of matching `${iot:ClientId}` after a `*`. */
const CLIENT_ID_LENGTH_MAX = 256;
const LONG_CLIENT_ID = permitsNothing(
  `policies refuse a client id of more than ${CLIENT_ID_LENGTH_MAX} characters`,
);
const NO_STATEMENT = denied("no statement of the client's policies allows it");

/** A policy's rules by the literal text that each resource starts with, to keep checks short. */
export class Policy {
  readonly #byPrefix = new Map<string, PolicyRule[]>();
  readonly #prefixLengths: number[];

  constructor(rules: readonly PolicyRule[]) {
    for (const rule of rules) {
      const prefix = typeof rule.resource[0] === "string" ? rule.resource[0] : "";
      const others = this.#byPrefix.get(prefix);
      if (others) others.push(rule);
      else this.#byPrefix.set(prefix, [rule]);
    }
    this.#prefixLengths = [...new Set([...this.#byPrefix.keys()].map(({ length }) => length))];
  }

  candidates(resource: string): PolicyRule[] {
    return this.#prefixLengths.flatMap(
      (length) =>
        (length <= resource.length && this.#byPrefix.get(resource.slice(0, length))) || [],
    );
  }
}

export function policyPermits(
  policies: readonly Policy[],
  { username, commonName }: Identity,
  clientId: string,
  namespace: AwsNamespace,
): Permits {
  if (clientId.length > CLIENT_ID_LENGTH_MAX) return LONG_CLIENT_ID;
  return new PolicyPermits(policies, namespace, {
    [VARIABLES.clientId]: clientId || undefined,
    // There is no registry of things, and a name that the client chose would prove nothing.
    [VARIABLES.thingName]: username,
    [VARIABLES.commonName]: commonName,
  });
}

class PolicyPermits extends RulePermits {
  override readonly refusesForbiddenWill = true;

  constructor(
    private readonly policies: readonly Policy[],
    private readonly namespace: AwsNamespace,
    private readonly variables: Variables,
  ) {
    super();
  }

  explain(action: Action, name: string): Verdict {
    const resource = TYPES[action] + name;
    let grant: Verdict | undefined;
    for (const policy of this.policies) {
      for (const rule of policy.candidates(resource)) {
        if (!rule.actions.includes(action) || !this.#covers(rule, resource)) continue;
        if (!rule.isAllowed) return rule;
        grant ??= rule;
      }
    }
    return grant ?? NO_STATEMENT;
  }

  #covers(rule: PolicyRule, resource: string): boolean {
    const { awsRegion, awsAccount } = this.namespace;
    return (
      (awsRegion === undefined || globMatches(rule.region, awsRegion)) &&
      (awsAccount === undefined || globMatches(rule.account, awsAccount)) &&
      globMatches(rule.resource, resource, this.variables)
    );
  }
}

import type { Action, Identity, Permits, Verdict } from "../access.ts";
import { denied, permitsNothing, RulePermits } from "./permits.ts";
import type { AwsNamespace, Request } from "./policy-keys.ts";
import { covers, TYPES } from "./policy-resource.ts";
import type { PolicyRule } from "./policy-statement.ts";

/** Twice what AWS allows. It bounds the cost of matching `${iot:ClientId}` after a `*`. */
const CLIENT_ID_LENGTH_MAX = 256;
const LONG_CLIENT_ID = permitsNothing(
  `policies refuse a client id of more than ${CLIENT_ID_LENGTH_MAX} characters`,
);
const NO_STATEMENT = denied("no statement of the client's policies allows it");

/** A policy's rules by the literal text that each resource starts with, to keep checks short. */
export class Policy {
  /** When the passing of time alone may change a verdict. */
  readonly changesAtMs: readonly number[];
  readonly #byPrefix = new Map<string, PolicyRule[]>();
  readonly #prefixLengths: number[];

  constructor(rules: readonly PolicyRule[]) {
    for (const rule of rules) {
      const prefix = typeof rule.resource[0] === "string" ? rule.resource[0] : "";
      const others = this.#byPrefix.get(prefix);
      if (others) others.push(rule);
      else this.#byPrefix.set(prefix, [rule]);
    }
    const conditions = new Set(rules.flatMap(({ conditions }) => conditions));
    this.changesAtMs = [...conditions].flatMap(({ changesAtMs }) => changesAtMs);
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
  identity: Identity,
  clientId: string,
  namespace: AwsNamespace,
): Permits {
  if (clientId.length > CLIENT_ID_LENGTH_MAX) return LONG_CLIENT_ID;
  return new PolicyPermits(policies, identity, clientId, namespace);
}

class PolicyPermits extends RulePermits {
  override readonly refusesForbiddenWill = true;

  constructor(
    private readonly policies: readonly Policy[],
    private readonly identity: Identity,
    private readonly clientId: string,
    private readonly namespace: AwsNamespace,
  ) {
    super();
  }

  explain(action: Action, name: string): Verdict {
    const { identity, clientId, namespace } = this;
    const request: Request = { action, identity, clientId, namespace };
    const resource = TYPES[action] + name;
    let grant: Verdict | undefined;
    let nearMiss: Verdict | undefined;
    for (const policy of this.policies) {
      for (const rule of policy.candidates(resource)) {
        if ((grant && rule.isAllowed) || !rule.actions.includes(action)) continue;
        if (!covers(rule, resource, request)) continue;
        if (rule.exceptions.some((each) => covers(each, resource, request))) continue;
        const unmet = rule.conditions.find((each) => !each.holds(request));
        if (unmet === undefined && !rule.isAllowed) return rule;
        if (unmet === undefined) grant = rule;
        else if (rule.isAllowed) nearMiss ??= unmet.refusal;
      }
    }
    return grant ?? nearMiss ?? NO_STATEMENT;
  }
}

import type { Action, Permits, Verdict } from "../access.ts";

/** Rules make their verdicts as they load, so that asking and explaining are one lookup. */
export abstract class RulePermits implements Permits {
  readonly isUnrestricted = false;
  readonly refusesForbiddenWill: boolean = false;

  abstract explain(action: Action, resource: string): Verdict;

  allows(action: Action, resource: string): boolean {
    return this.explain(action, resource).isAllowed;
  }
}

export const allowed = (rule: string): Verdict => ({ isAllowed: true, rule });
export const denied = (rule: string): Verdict => ({ isAllowed: false, rule });

export const UNRESTRICTED: Permits = {
  allows: () => true,
  explain: () => ({ isAllowed: true, rule: "no rules are configured" }),
  isUnrestricted: true,
  refusesForbiddenWill: false,
};

export function permitsNothing(because: string): Permits {
  const verdict = denied(because);
  return {
    allows: () => false,
    explain: () => verdict,
    isUnrestricted: false,
    refusesForbiddenWill: true,
  };
}

import type { Permits, TenantSettings } from "./access.ts";

export const DEFAULT_TENANT = "default";
export const DEFAULT_TENANT_SETTINGS: TenantSettings = { hashMatchesParent: true };

export const UNRESTRICTED: Permits = {
  allows: () => true,
  explain: () => ({ isAllowed: true, rule: "no rules are configured" }),
  isUnrestricted: true,
  refusesForbiddenWill: false,
};

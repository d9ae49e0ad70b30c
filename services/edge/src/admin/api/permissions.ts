import { ROLES, type Endpoint, type Operator } from "@dunlin/admin";
import { HttpError } from "../../http-error.ts";

export function checkRole({ name, role, tenant }: Operator, endpoint: Endpoint): void {
  if (ROLES.indexOf(role) < ROLES.indexOf(endpoint.role)) {
    const sentence = `This needs the role ${endpoint.role}, and ${name} has the role ${role}.`;
    throw new HttpError("forbidden", sentence);
  }
  if (tenant !== undefined && endpoint.scope === "cluster") {
    const sentence = `This concerns the whole cluster, and ${name} is held to the tenant ${tenant}.`;
    throw new HttpError("forbidden", sentence);
  }
}

/** It does not say whether the other tenant exists. */
export function checkTenant({ name, tenant }: Operator, given: object): void {
  if (tenant !== undefined && "tenant" in given && given.tenant !== tenant)
    throw new HttpError("forbidden", `${name} is held to the tenant ${tenant}.`);
}

/** The request, in the tenant that its operator is held to. */
export function withinTenant(operator: Operator, endpoint: Endpoint, given: object): object {
  checkTenant(operator, given);
  const { tenant } = operator;
  const takesTenant = endpoint.scope === "tenant" || "tenant" in endpoint.request.shape;
  return tenant !== undefined && takesTenant ? { ...given, tenant } : given;
}

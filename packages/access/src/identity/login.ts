import type { Identity, Login } from "../access.ts";
import type { Tenants } from "../tenants.ts";
import type { Proof } from "./claims.ts";

/** A class, so that a connection holds three fields and no closure. */
export class CheckedLogin implements Login {
  constructor(
    readonly identity: Identity,
    private readonly proof: Proof | undefined,
    /** Unset if a token or the hook named the tenant, for then the file has no say. */
    private readonly tenants: { readonly current: Tenants } | undefined,
  ) {}

  problem(): string | undefined {
    const { tenant, username } = this.identity;
    const hasMoved = this.tenants && this.tenants.current.tenantOf(username) !== tenant;
    return this.proof?.problem() ?? (hasMoved ? "the user has moved to another tenant" : undefined);
  }
}

import type { X509Certificate } from "node:crypto";
import { z } from "zod";
import { userOf, type Identity, type Login } from "../access.ts";
import type { Bans, Suspect } from "../registry/bans.ts";
import { TENANT_NAME, type Tenants } from "../tenants.ts";

/** What a client's credential was checked against, which the operator may withdraw. */
export interface Proof {
  /** Why it is no longer good, if it is not. */
  problem(): string | undefined;
}

/** What one way of authenticating found out. With no tenant, the user's name decides it. */
export type Claims = Partial<Identity> & {
  readonly proof?: Proof;
  /** A certificate that the registry vouches for, whether or not an authority does. */
  readonly registered?: X509Certificate;
};

export const BANNED = "this client is banned";

/** What a token or the hook may say. The bounds keep a session's record small. */
export const claimFields = {
  username: z.string().min(1).max(1024),
  tenant: z.string().regex(TENANT_NAME),
  policies: z.array(z.string().max(128)).max(32),
};

/** A class, so that a connection holds a few fields and no closure. */
export class CheckedLogin implements Login, Suspect {
  readonly clientId: string;
  readonly address: string | undefined;
  readonly fingerprint: string | undefined;

  constructor(
    readonly identity: Identity,
    private readonly proof: Proof | undefined,
    /** Unset if a token or the hook named the tenant, for then the file has no say. */
    private readonly tenants: { readonly current: Tenants } | undefined,
    private readonly bans: Bans,
    { clientId, address, fingerprint }: Suspect,
  ) {
    [this.clientId, this.address, this.fingerprint] = [clientId, address, fingerprint];
  }

  get isBanned(): boolean {
    return this.bans.has(this, this.identity.tenant, userOf(this.identity));
  }

  problem(): string | undefined {
    if (this.isBanned) return BANNED;
    const { tenant, username } = this.identity;
    const hasMoved = this.tenants && this.tenants.current.tenantOf(username) !== tenant;
    return this.proof?.problem() ?? (hasMoved ? "the user has moved to another tenant" : undefined);
  }
}

/** Some issuers write a huge number for "never". Infinity could not be stored as JSON. */
export function expiryMsOf(seconds: number): number {
  return Math.min(Math.round(seconds * 1000), Number.MAX_SAFE_INTEGER);
}

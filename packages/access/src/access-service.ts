import type { Credentials, Identity, Login, Permits, TenantSettings } from "./access.ts";
import type { Reloadable, Source } from "./files/reloading.ts";
import type { Bans } from "./registry/bans.ts";
import type { Devices } from "./registry/devices.ts";

/** All that an edge asks about its clients. */
export interface Access {
  /** Unset if the registry is off. */
  readonly devices: Devices | undefined;
  readonly bans: Bans;
  /** Rejects with an AccessRefusal. */
  authenticate(credentials: Credentials): Promise<Login>;
  permitsOf(identity: Identity, clientId: string): Permits;
  /** Why a device cannot be given this policy, if it cannot. */
  policyProblem(name: string): string | undefined;
  /** The tenant that the tenants file gives a user, unless that is only the default. */
  listedTenantOf(username: string): string | undefined;
  tenant(name: string): TenantSettings;
  /** The settings of the tenants that are listed by name, and those of all others. */
  tenants(): { listed: [name: string, TenantSettings][]; others: TenantSettings };
  /** Also called when credentials or tenants change. Returns how to stop listening. */
  onRulesChanged(listener: () => void): () => void;
  /** Keeps reading other files that decide who gets in, such as those of TLS. */
  watch<T>(source: Source<T>, onReload: (value: T) => void): { readonly current: T };
  /** All that is read again while the broker runs, and whether that is failing. */
  readonly reloadables: readonly Reloadable[];
  close(): void;
}

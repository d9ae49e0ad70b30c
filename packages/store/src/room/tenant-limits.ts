import type { Scope } from "@dunlin/runtime";
import { isConnectorGroup, type StoreLimits, type TenantBytes } from "@dunlin/wire";
import type { PartitionState } from "../state/state.ts";
import { MARGIN_SHARE } from "./disk.ts";
import type { Others } from "./others.ts";
import { PLAIN_PRICE, Pool } from "./pool.ts";

/** Each tenant's `max-stored-bytes`, set against what it has stored in all partitions. */
export class TenantLimits {
  /** Null is no limit. */
  private listed = new Map<string, number | null>();
  private unlistedBytesMax = Infinity;

  constructor(
    private readonly scope: Pick<Scope, "spawn">,
    private readonly partitions: ReadonlyMap<number, { readonly state: PartitionState }>,
    private readonly others: Others,
  ) {}

  set({ tenants, otherTenants }: StoreLimits): void {
    this.listed = new Map(tenants);
    this.unlistedBytesMax = otherTenants ?? Infinity;
  }

  /** Connectors' inboxes have an account too, which has no limit. */
  bytesMaxOf(tenant: string): number {
    if (isConnectorGroup({ tenant })) return Infinity;
    const listed = this.listed.get(tenant);
    return listed === undefined ? this.unlistedBytesMax : (listed ?? Infinity);
  }

  fullnessOf(tenant: string): number {
    const bytesMax = this.bytesMaxOf(tenant);
    if (bytesMax === Infinity) return 0;
    const { inboxBytes, retainedBytes } = this.bytesOf(tenant);
    return (inboxBytes + retainedBytes) / bytesMax;
  }

  /** Undefined for a tenant with no limit. */
  readonly poolOf = (tenant: string): Pool | undefined => {
    const { scope, others } = this;
    const bytesMax = this.bytesMaxOf(tenant);
    if (bytesMax === Infinity) return undefined;
    const { inboxBytes, retainedBytes } = this.bytesOf(tenant);
    const freeBytes = bytesMax - inboxBytes - retainedBytes;
    if (others.untoldShareOf(Math.max(freeBytes, 1)) > 1 / 4) scope.spawn(others.refresh());
    return new Pool(PLAIN_PRICE, freeBytes, inboxBytes, bytesMax * MARGIN_SHARE);
  };

  /** Call periodically. */
  forgetIdle(): void {
    this.others.forgetIdleTenants((tenant) => this.localBytesOf(tenant).length > 0);
  }

  private bytesOf(tenant: string): TenantBytes {
    const sum = { inboxBytes: 0, retainedBytes: 0 };
    for (const each of [...this.localBytesOf(tenant), ...this.others.bytesOf(tenant)]) {
      sum.inboxBytes += each.inboxBytes;
      sum.retainedBytes += each.retainedBytes;
    }
    return sum;
  }

  private localBytesOf(tenant: string): TenantBytes[] {
    return [...this.partitions.values()].flatMap(
      ({ state }) => state.accounts.byTenant.get(tenant) ?? [],
    );
  }
}

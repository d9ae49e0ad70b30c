import { Priority } from "@dunlin/wire";
import type { Pool } from "./pool.ts";

/** The room that one batch of requests has. What the batch stores is taken from it. */
export class Space {
  /** Whether the last that did not fit was too much only for its tenant. */
  isTenantFull = false;
  private readonly byTenant = new Map<string, readonly Pool[]>();

  constructor(
    private readonly shared: readonly Pool[],
    /** Undefined for a tenant with no limit. */
    private readonly poolOf: (tenant: string) => Pool | undefined,
    /** For retained values only. */
    private readonly bucket: Pool | undefined,
    /** Whether the batch fits on the disk as that is now. If not, only the reserve is left. */
    private readonly fits: boolean,
    /** For new persistent sessions and their subscriptions. */
    readonly hasRoomForRecords: boolean,
  ) {}

  onlyReserve(): Space {
    return new Space(this.shared, this.poolOf, this.bucket, false, false);
  }

  /** The pools that inboxes must ask about a message. Undefined if it is to be refused. */
  offer(tenant: string, bytes: number, priority: number): readonly Pool[] | undefined {
    this.isTenantFull = false;
    if (!this.fits && priority === Priority.Ordinary) return undefined;
    const pools = this.poolsOf(tenant);
    if (priority === Priority.Owed) return pools;
    const full = pools.find((pool) => !pool.offer(bytes, priority === Priority.Reserve));
    return full === undefined ? pools : this.noteFull(full);
  }

  /** For a retained value. False if it is to be refused. */
  takeForValue(tenant: string, growthBytes: number, priority: number): boolean {
    this.isTenantFull = false;
    if (!this.fits && priority === Priority.Ordinary) return false;
    if (growthBytes <= 0) return true;
    const pools = this.bucket ? [this.bucket, ...this.poolsOf(tenant)] : this.poolsOf(tenant);
    const mayUseReserve = priority !== Priority.Ordinary;
    const full = pools.find((pool) => !pool.hasRoomForValue(growthBytes, mayUseReserve));
    if (full !== undefined) return this.noteFull(full) ?? false;
    for (const pool of pools) pool.take(growthBytes, 0);
    return true;
  }

  private noteFull(pool: Pool): undefined {
    this.isTenantFull = pool !== this.bucket && !this.shared.includes(pool);
  }

  private poolsOf(tenant: string): readonly Pool[] {
    let pools = this.byTenant.get(tenant);
    if (pools === undefined) {
      const own = this.poolOf(tenant);
      this.byTenant.set(tenant, (pools = own ? [...this.shared, own] : this.shared));
    }
    return pools;
  }
}

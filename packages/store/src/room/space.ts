import { Priority } from "@dunlin/wire";
import type { Pool } from "./pool.ts";

/** The room that one batch of requests has. What the batch stores is taken from it. */
export class Space {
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
    if (!this.fits && priority === Priority.Ordinary) return undefined;
    const pools = this.poolsOf(tenant);
    if (priority === Priority.Owed) return pools;
    return pools.every((pool) => pool.offer(bytes, priority === Priority.Reserve))
      ? pools
      : undefined;
  }

  /** For a retained value. False if it is to be refused. */
  takeForValue(tenant: string, growthBytes: number, priority: number): boolean {
    if (!this.fits && priority === Priority.Ordinary) return false;
    if (growthBytes <= 0) return true;
    const pools = this.bucket ? [...this.poolsOf(tenant), this.bucket] : this.poolsOf(tenant);
    const mayUseReserve = priority !== Priority.Ordinary;
    if (!pools.every((pool) => pool.hasRoomForValue(growthBytes, mayUseReserve))) return false;
    for (const pool of pools) pool.take(growthBytes, 0);
    return true;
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

import { Priority } from "@dunlin/wire";
import type { Pool } from "./pool.ts";
import { Shares } from "./shares.ts";

/** Whose limit something is too much for: one that all tenants share, or only its own tenant's. */
export type Shortage = "store" | "tenant";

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

  /** For a message that is about to be added to inboxes. */
  sharesFor(tenant: string, bytes: number, priority: number): Shares | Shortage {
    if (!this.fits && priority === Priority.Ordinary) return "store";
    const pools = this.poolsOf(tenant);
    const mayUseReserve = priority === Priority.Reserve;
    if (priority !== Priority.Owed) {
      for (const pool of pools)
        if (!pool.hasRoomForMessage(bytes, mayUseReserve)) return this.shortageOf(pool);
    }
    return new Shares(pools, bytes, mayUseReserve);
  }

  /** Takes the room for a retained value, or says what it lacks. */
  takeForValue(tenant: string, growthBytes: number, priority: number): Shortage | undefined {
    if (!this.fits && priority === Priority.Ordinary) return "store";
    if (growthBytes <= 0) return undefined;
    const pools = this.bucket ? [this.bucket, ...this.poolsOf(tenant)] : this.poolsOf(tenant);
    const mayUseReserve = priority !== Priority.Ordinary;
    for (const pool of pools)
      if (!pool.hasRoomForValue(growthBytes, mayUseReserve)) return this.shortageOf(pool);
    for (const pool of pools) pool.take(growthBytes, 0);
    return undefined;
  }

  private shortageOf(pool: Pool): Shortage {
    return pool === this.bucket || this.shared.includes(pool) ? "store" : "tenant";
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

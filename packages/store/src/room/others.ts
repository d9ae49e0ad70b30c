import { coalesced, Poller, type Scope } from "@dunlin/runtime";
import type { PartitionFigures, TenantBytes } from "@dunlin/wire";

/** After this, those who wait make do with a silent owner's last figures. */
const ANSWER_MS_MAX = 250;
const POLL_MS = 2;
/** Shares are steep, so all matchers together may use only one such part of the free space unseen. */
const UNTOLD_PARTS = 8;

export interface Peers {
  readonly partitionCount: number;
  matcherCount(): number;
  /** Waits for as long as the partition has no owner. */
  ask(partition: number, tenants: string[]): Promise<PartitionFigures>;
}

interface WatchedTenant {
  readonly byPartition: Map<number, TenantBytes>;
  wasUsed: boolean;
}

/** The partitions of other matchers, as their owners last told us. */
export class Others {
  readonly figures = new Map<number, PartitionFigures>();
  /** What we have stored, and they may not know of. */
  untoldBytes = 0;
  private readonly poller: Poller<number>;
  /** The tenants that have a limit, and that store here or have lately tried to. */
  private readonly tenants = new Map<string, WatchedTenant>();

  constructor(
    private readonly scope: Scope,
    private readonly peers: Peers,
    private readonly ours: ReadonlyMap<number, unknown>,
  ) {
    this.poller = new Poller(scope);
  }

  /**
   * Every matcher sees the same free space. Each may use a part of it before it must ask the others
   * again, and this is how much of that part we have used.
   */
  untoldShareOf(freeBytes: number): number {
    const { peers } = this;
    if (this.ours.size === peers.partitionCount || freeBytes <= 0) return 0;
    return (this.untoldBytes * UNTOLD_PARTS * peers.matcherCount()) / freeBytes;
  }

  /** Also has the tenant asked about from the next round on. */
  *bytesOf(tenant: string): Generator<TenantBytes> {
    const watched: WatchedTenant = this.tenants.get(tenant) ?? {
      byPartition: new Map(),
      wasUsed: true,
    };
    this.tenants.set(tenant, watched);
    watched.wasUsed = true;
    for (const [partition, bytes] of watched.byPartition)
      if (!this.ours.has(partition)) yield bytes;
  }

  /** Stops asking about those that store nothing here, and have not been used since the last call. */
  forgetIdleTenants(storesHere: (tenant: string) => boolean): void {
    for (const [tenant, watched] of this.tenants) {
      if (!watched.wasUsed && !storesHere(tenant)) this.tenants.delete(tenant);
      watched.wasUsed = false;
    }
  }

  readonly refresh = coalesced(async (): Promise<void> => {
    const { scope, peers, poller, untoldBytes } = this;
    const tenants = [...this.tenants.keys()];
    const partitions = Array.from({ length: peers.partitionCount }, (_, at) => at);
    poller.poll(
      partitions.filter((partition) => !this.ours.has(partition)),
      (partition) => this.ask(partition, tenants),
    );
    await scope.waitWhile(() => poller.hasUnanswered, ANSWER_MS_MAX, POLL_MS);
    // A silent owner may be storing too, so what we have used stays used until it has spoken.
    if (!poller.hasUnanswered) this.untoldBytes -= untoldBytes;
  });

  private async ask(partition: number, tenants: string[]): Promise<void> {
    const figures = await this.peers.ask(partition, tenants);
    this.figures.set(partition, figures);
    for (const [at, tenant] of tenants.entries())
      this.tenants.get(tenant)?.byPartition.set(partition, figures.tenants[at]!);
  }
}

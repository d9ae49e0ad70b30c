import { coalesced, type Scope } from "@dunlin/runtime";
import type { PartitionFigures, TenantBytes } from "@dunlin/wire";

/** After this, those who wait make do with a silent owner's last figures. */
const ANSWER_MS_MAX = 250;
const POLL_MS = 2;

export interface Peers {
  readonly partitionCount: number;
  matcherCount(): number;
  /** Waits for as long as the partition has no owner. */
  ask(partition: number, tenants: string[]): Promise<PartitionFigures>;
}

/** The partitions of other matchers, as their owners last told us. */
export class Others {
  readonly figures = new Map<number, PartitionFigures>();
  /** What we have stored, and they may not know of. */
  untoldBytes = 0;
  private readonly unanswered = new Set<number>();
  /** For each tenant that has a limit and stores here, its bytes by partition. */
  private readonly tenants = new Map<string, Map<number, TenantBytes>>();
  private activeTenants = new Set<string>();

  constructor(
    private readonly scope: Scope,
    private readonly peers: Peers,
    private readonly isOurs: (partition: number) => boolean,
  ) {}

  /** Also has the tenant asked about in the next round. */
  *bytesOf(tenant: string): Generator<TenantBytes> {
    this.activeTenants.add(tenant);
    for (const [partition, bytes] of this.tenants.get(tenant) ?? [])
      if (!this.isOurs(partition)) yield bytes;
  }

  forgetTenants(isGone: (tenant: string) => boolean): void {
    for (const tenant of this.tenants.keys())
      if (!this.activeTenants.has(tenant) && isGone(tenant)) this.tenants.delete(tenant);
  }

  readonly refresh = coalesced(async (): Promise<void> => {
    const { scope, peers, untoldBytes } = this;
    const tenants = [...new Set([...this.activeTenants, ...this.tenants.keys()])];
    this.activeTenants = new Set();
    const asked = Array.from({ length: peers.partitionCount }, (_, at) => at).filter(
      (partition) => !this.isOurs(partition) && !this.unanswered.has(partition),
    );
    for (const partition of asked) scope.spawn(this.ask(partition, tenants));
    await scope.waitWhile(() => this.unanswered.size > 0, ANSWER_MS_MAX, POLL_MS);
    // A silent owner may be storing too, so what we have used stays used until it has spoken.
    if (this.unanswered.size === 0) this.untoldBytes -= untoldBytes;
  });

  private async ask(partition: number, tenants: string[]): Promise<void> {
    this.unanswered.add(partition);
    const asked = this.peers.ask(partition, tenants);
    const figures = await asked.finally(() => this.unanswered.delete(partition));
    this.figures.set(partition, figures);
    tenants.forEach((tenant, at) => {
      const byPartition = this.tenants.get(tenant) ?? new Map<number, TenantBytes>();
      this.tenants.set(tenant, byPartition.set(partition, figures.tenants[at]!));
    });
  }
}

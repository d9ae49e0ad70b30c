import { DEFAULT_TENANT, type Access, type TenantSettings } from "@dunlin/access";
import { ProtocolError, ReasonCode } from "@dunlin/protocol";
import { coalesced, rateLimiterFor, type RateLimiter } from "@dunlin/runtime";
import type { Cluster } from "../cluster.ts";
import { addStats, Stats } from "../observe/stats.ts";

const SWEEP_MS = 1000;
/** Longer than between two `$SYS` reports, so that a tenant's figures last while they are read. */
const IDLE_SWEEPS_MAX = 15;
/** Each costs a few series of metrics on every edge. */
const NAMED_MAX = 100;

/** A tenant, as far as this edge is concerned. */
export class Tenant {
  settings!: TenantSettings;
  /** Shared by all its clients here. */
  rateLimiter: RateLimiter | undefined;
  /** Its connections here, with those that are being admitted. */
  connectionCount = 0;
  /** `connectionCount` plus those that are still closing. The tenant is kept while above 0. */
  holders = 0;
  idleSweeps = 0;
  /** Whether anyone has a filter that events could match, for each prefix that has been asked about. */
  readonly wantedEvents = new Map<string, Promise<boolean>>();
  /** The most connections that a `$SYS` report has found in the whole cluster. */
  clusterPeak = 0;

  constructor(
    readonly name: string,
    readonly stats = new Stats(),
  ) {}

  apply(settings: TenantSettings): void {
    this.settings = settings;
    this.rateLimiter = rateLimiterFor(settings);
  }

  /** Undoes `Tenants.admit` for a connection that then failed. */
  withdraw(): void {
    this.connectionCount--;
    this.holders--;
  }
}

/** The tenants in use on this edge. Tokens can name any number, so idle ones are forgotten. */
export class Tenants {
  readonly all = new Map<string, Tenant>();
  /** The figures of the first tenants to be used here, which are never forgotten. */
  readonly named = new Map<string, Stats>();
  /** What other, forgotten tenants had counted, so that the edge's totals never fall. */
  private readonly forgotten = new Stats();

  /** Other edges' counts, for tenants with a limit. Concurrent connects share one call. */
  private readonly countElsewhere = coalesced(async (): Promise<[string, number][]> => {
    const { mesh, membership, id } = this.cluster;
    const others = membership.roster.edges.filter((edge) => edge !== id);
    const answers = await Promise.all(others.map((edge) => mesh.call(edge, "countSeats", null)));
    return answers.flatMap((answer) => answer ?? []);
  });

  constructor(
    private readonly cluster: Cluster,
    private readonly access: Access,
  ) {
    cluster.scope.every(SWEEP_MS, () => this.forgetIdle());
    cluster.mesh.serve({
      countSeats: () =>
        [...this.all.values()]
          .filter((each) => each.settings.connectionsMax !== undefined && each.connectionCount > 0)
          .map(({ name, connectionCount }): [string, number] => [name, connectionCount]),
    });
  }

  get(name: string): Tenant {
    let tenant = this.all.get(name);
    if (tenant === undefined) {
      if (this.named.size < NAMED_MAX && !this.named.has(name)) this.named.set(name, new Stats());
      this.all.set(name, (tenant = new Tenant(name, this.named.get(name))));
      tenant.apply(this.access.tenant(name));
    }
    tenant.idleSweeps = 0;
    return tenant;
  }

  /** Together they are the edge's totals. */
  allStats(): Stats[] {
    return [...this.named.values(), ...this.unnamedStats()];
  }

  unnamedStats(): Stats[] {
    const unnamed = [...this.all.values()].filter(({ name }) => !this.named.has(name));
    return [this.forgotten, ...unnamed.map(({ stats }) => stats)];
  }

  onRulesChanged(): void {
    for (const tenant of this.all.values()) tenant.apply(this.access.tenant(tenant.name));
  }

  /** Counts a new connection, or refuses it. A client that replaces its own connection always fits. */
  async admit(tenant: Tenant, isReplacing: () => Promise<boolean>): Promise<void> {
    const { connectionsMax } = tenant.settings;
    tenant.holders++;
    try {
      if (connectionsMax !== undefined) {
        const elsewhere = (await this.countElsewhere()).filter(([name]) => name === tenant.name);
        const taken = elsewhere.reduce((sum, [, count]) => sum + count, tenant.connectionCount);
        if (taken >= connectionsMax && !(await isReplacing())) {
          throw new ProtocolError(ReasonCode.QuotaExceeded, "the tenant has all its connections");
        }
      }
    } catch (error) {
      tenant.holders--;
      throw error;
    }
    tenant.connectionCount++;
  }

  private forgetIdle(): void {
    for (const tenant of this.all.values()) {
      if (tenant.holders > 0 || tenant.name === DEFAULT_TENANT) tenant.idleSweeps = 0;
      if (++tenant.idleSweeps <= IDLE_SWEEPS_MAX) continue;
      this.all.delete(tenant.name);
      if (!this.named.has(tenant.name)) addStats(this.forgotten, tenant.stats);
    }
  }
}

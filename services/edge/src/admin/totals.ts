import { views } from "@dunlin/admin";
import { Ledger, sumCounts } from "@dunlin/cluster";
import type { Counts } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import type { Drops } from "../observe/drops.ts";
import type { Tenants } from "../tenants/tenants.ts";

/** An edge that is killed takes with it what it has counted since it last announced. */
const ANNOUNCE_MS = 1000;
/** The ledger's other accounts are tenants, whose names cannot be these. */
const [ALL_FIGURES, ALL_DROPS] = ["*", "*drops"];

const FIGURES = views.figures.keyof().options;
const GAUGES: (keyof views.Figures)[] = ["connections", "subscriptions", "connectionsPeak"];
const COUNTERS = FIGURES.filter((name) => !GAUGES.includes(name));

type Answered = Pick<views.EdgeStatus, "id" | "figures" | "drops">;

/** The cluster's figures, with what edges had counted before they fell silent or left. */
export class Totals {
  readonly whenKnown: Promise<void>;
  private readonly ledger: Ledger;
  private readonly announced = new Map<string, string>();

  constructor(
    private readonly cluster: Cluster,
    private readonly tenants: Pick<Tenants, "allStats" | "named">,
    private readonly drops: Pick<Drops, "totals">,
  ) {
    this.ledger = new Ledger(cluster);
    this.whenKnown = this.ledger.whenOpen;
    cluster.scope.every(ANNOUNCE_MS, () => this.announce());
  }

  /** Call before showing anyone this edge's figures, so that no total falls below what was shown. */
  announce(onlyTenant?: string): void {
    const accounts: [string, Counts][] = [];
    if (onlyTenant === undefined) {
      accounts.push([ALL_FIGURES, countersOf(sumOf(this.tenants.allStats()))]);
      accounts.push([ALL_DROPS, Object.fromEntries(this.drops.totals)]);
    }
    for (const [name, stats] of this.tenants.named)
      if (name === (onlyTenant ?? name)) accounts.push([name, countersOf(stats)]);
    const changed = accounts.filter(([account, counts]) => {
      const text = Object.values(counts).some(Boolean) ? JSON.stringify(counts) : undefined;
      return text !== this.announced.get(account) && this.announced.set(account, text!);
    });
    if (changed.length > 0) this.ledger.announce(changed);
  }

  /** `answered` are the edges that have just given their figures, or those of the tenant. */
  of(answered: readonly Answered[], tenant: string | undefined): views.Status["totals"] {
    const present = answered.filter(({ id }) => this.cluster.membership.has(id));
    const ids = present.map(({ id }) => id);
    const others = this.ledger.sum(tenant ?? ALL_FIGURES, ids);
    const figures = sumOf([others, ...present.map((edge) => edge.figures)]);
    if (tenant !== undefined) return { figures, drops: [] };
    const fresh = present.flatMap(({ drops }) => drops.map((it) => ({ [it.reason]: it.count })));
    const byReason = Object.entries(sumCounts([this.ledger.sum(ALL_DROPS, ids), ...fresh]));
    return { figures, drops: byReason.map(([reason, count]) => ({ reason, count })) };
  }
}

export function sumOf(parts: readonly Partial<views.Figures>[]): views.Figures {
  const sums = FIGURES.map((name) => [name, parts.reduce((sum, it) => sum + (it[name] ?? 0), 0)]);
  return Object.fromEntries(sums) as views.Figures;
}

function countersOf(figures: views.Figures): Counts {
  return Object.fromEntries(COUNTERS.map((name) => [name, figures[name]]));
}

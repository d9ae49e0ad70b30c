import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { mergePages, takePage, views, type Paging } from "@dunlin/admin";
import type { Answer, MemberId } from "@dunlin/wire";
import type { Broker } from "../wiring.ts";
import { askEdges } from "./peers.ts";

/** Status matters most when a member hangs, so it does not wait for that member's lease to end. */
const PATIENCE_MS = 2000;

const nameOf = ({ name }: { name: string }): string => name;

export function serveStatus({ node, tenants, drops, options }: Broker): void {
  const joinedAtMs = Date.now();
  const figuresOf = (stats: readonly views.Figures[]): views.Figures => {
    drops.report();
    return sumOf(stats);
  };
  node.mesh.serve({
    edgeStatus: () => ({
      id: node.id,
      host: hostname(),
      joinedAtMs,
      memoryBytes: process.memoryUsage.rss(),
      figures: figuresOf(tenants.allStats()),
      drops: [...drops.totals].map(([reason, count]) => ({ reason, count })),
      failedReloads: options.access.reloadables.flatMap(({ failure }) => failure ?? []),
    }),
    tenantFigures: (name) => {
      const tenant = tenants.all.get(name);
      return figuresOf(tenant === undefined ? [] : [tenant.stats]);
    },
    listTenants: (paging) => {
      const used = [...tenants.all.values()];
      return takePage(
        used.map(({ name, stats }) => ({ name, connections: stats.connections })),
        nameOf,
        paging,
      );
    },
  });
}

export function sumOf(parts: readonly views.Figures[]): views.Figures {
  const sums = views.figures
    .keyof()
    .options.map((name) => [name, parts.reduce((sum, part) => sum + part[name], 0)]);
  return Object.fromEntries(sums) as views.Figures;
}

export async function status({ node }: Broker): Promise<Omit<views.Status, "version">> {
  const { roster } = node.membership;
  const late = sleep(PATIENCE_MS, undefined, { ref: false });
  const silent: views.Status["silent"] = [];
  async function ask<Role extends "edge" | "matcher">(
    role: Role,
    ids: MemberId[],
  ): Promise<Answer<`${Role}Status`>[]> {
    const asked = ids.map((id) => Promise.race([node.mesh.call(id, `${role}Status`, null), late]));
    const answers: (Answer<`${Role}Status`> | undefined)[] = await Promise.all(asked);
    silent.push(...ids.filter((_, at) => answers[at] === undefined).map((id) => ({ id, role })));
    return answers.filter((answer) => answer !== undefined);
  }
  const atMs = Date.now();
  const [edges, matchers] = await Promise.all([
    ask("edge", roster.edges),
    ask("matcher", roster.matchers),
  ]);
  return { atMs, edges, matchers, silent };
}

export async function listTenants(
  broker: Broker,
  paging: Paging,
): Promise<views.Page<views.Tenant>> {
  const pages = await askEdges(broker, "listTenants", paging);
  const totals = new Map<string, number>();
  for (const { name, connections } of pages.flatMap(({ items }) => items)) {
    totals.set(name, (totals.get(name) ?? 0) + connections);
  }
  const items = [...totals].map(([name, connections]) => ({ name, connections }));
  return mergePages([{ items }, ...pages.map(({ next }) => ({ items: [], next }))], nameOf, paging);
}

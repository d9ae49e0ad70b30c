import { hostname } from "node:os";
import type { Access } from "@dunlin/access";
import { mergePages, takePage, views, type Operator, type Paging } from "@dunlin/admin";
import type { Answer, MemberId } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import type { Drops } from "../observe/drops.ts";
import type { Tenants } from "../tenants/tenants.ts";
import { describePartitions } from "./partitions.ts";

/** Status matters most when a member hangs, so it does not wait for that member's lease to end. */
const TIMEOUT_MS = 2000;

export interface StatusDeps {
  readonly cluster: Cluster;
  readonly tenants: Pick<Tenants, "all" | "allStats">;
  readonly drops: Pick<Drops, "report" | "totals">;
  readonly access: Access;
}

const nameOf = ({ name }: { name: string }): string => name;

export function serveStatus({ cluster, tenants, drops, access }: StatusDeps): void {
  const joinedAtMs = cluster.scope.clock.nowMs();
  const figuresOf = (stats: readonly views.Figures[]): views.Figures => {
    drops.report();
    return sumOf(stats);
  };
  cluster.mesh.serve({
    edgeStatus: () => ({
      id: cluster.id,
      release: cluster.membership.release,
      host: hostname(),
      joinedAtMs,
      memoryBytes: process.memoryUsage.rss(),
      figures: figuresOf(tenants.allStats()),
      drops: [...drops.totals].map(([reason, count]) => ({ reason, count })),
      failedReloads: access.reloadables.flatMap(({ failure }) => failure ?? []),
    }),
    tenantFigures: (name) => {
      const tenant = tenants.all.get(name);
      return figuresOf(tenant === undefined ? [] : [tenant.stats]);
    },
    listTenants: (paging) => {
      const used = [...tenants.all].map(([name, { stats }]) => ({
        name,
        connections: stats.connections,
      }));
      return takePage(used, nameOf, paging);
    },
  });
}

export function sumOf(parts: readonly views.Figures[]): views.Figures {
  const sums = views.figures
    .keyof()
    .options.map((name) => [name, parts.reduce((sum, part) => sum + part[name], 0)]);
  return Object.fromEntries(sums) as views.Figures;
}

export async function status(
  { cluster, access }: StatusDeps,
  operator: Operator,
): Promise<views.Status> {
  const { roster } = cluster.membership;
  const late = new Promise<undefined>((resolve) =>
    cluster.scope.clock.after(TIMEOUT_MS, () => resolve(undefined)),
  );
  const silent: views.Status["silent"] = [];
  async function ask<Role extends "edge" | "matcher" | "connector">(
    role: Role,
    ids: MemberId[],
  ): Promise<Answer<`${Role}Status`>[]> {
    const asked = ids.map((id) =>
      Promise.race([cluster.mesh.call(id, `${role}Status`, null), late]),
    );
    const answers: (Answer<`${Role}Status`> | undefined)[] = await Promise.all(asked);
    silent.push(...ids.filter((_, at) => answers[at] === undefined).map((id) => ({ id, role })));
    return answers.filter((answer) => answer !== undefined);
  }
  const atMs = cluster.scope.clock.nowMs();
  const hasDeviceRegistry = access.devices !== undefined;
  const common = { version: cluster.membership.release, atMs, operator, hasDeviceRegistry, silent };
  const { tenant } = operator;
  if (tenant !== undefined) {
    // Whatever else a member reports is a sum over all tenants, or may quote another's settings.
    const figuresByEdge = new Map(
      roster.edges.map((id) => [
        id,
        Promise.race([cluster.mesh.call(id, "tenantFigures", tenant), late]),
      ]),
    );
    const [all] = await Promise.all([ask("edge", roster.edges), ...figuresByEdge.values()]);
    const edges: views.Status["edges"] = [];
    for (const { id, release, host, joinedAtMs } of all) {
      const figures = await figuresByEdge.get(id);
      if (figures === undefined) silent.push({ id, role: "edge" });
      else edges.push({ id, release, host, joinedAtMs, figures, drops: [] });
    }
    return { ...common, edges, matchers: [] };
  }
  const askStore = async (): Promise<views.Store | undefined> => {
    const [matcher] = roster.matchers;
    if (matcher === undefined) return undefined;
    return Promise.race([cluster.mesh.call(matcher, "storeStatus", null), late]);
  };
  const [store, partitions, edges, matchers, processes] = await Promise.all([
    askStore(),
    describePartitions(cluster, late),
    ask("edge", roster.edges),
    ask("matcher", roster.matchers),
    ask("connector", roster.connectors ?? []),
  ]);
  const connectorProcesses = processes.length > 0 ? processes : undefined;
  return { ...common, edges, matchers, connectorProcesses, store, partitions };
}

export async function listTenants(
  deps: StatusDeps,
  paging: Paging,
  onlyTenant: string | undefined,
): Promise<views.Page<views.Tenant>> {
  if (onlyTenant !== undefined) {
    const { connections } = sumOf(await deps.cluster.mesh.callEdges("tenantFigures", onlyTenant));
    return takePage([{ name: onlyTenant, connections }], nameOf, paging);
  }
  const pages = await deps.cluster.mesh.callEdges("listTenants", paging);
  const totals = new Map<string, number>();
  for (const { name, connections } of pages.flatMap(({ items }) => items)) {
    totals.set(name, (totals.get(name) ?? 0) + connections);
  }
  const items = [...totals].map(([name, connections]) => ({ name, connections }));
  return mergePages([{ items }, ...pages.map(({ next }) => ({ items: [], next }))], nameOf, paging);
}

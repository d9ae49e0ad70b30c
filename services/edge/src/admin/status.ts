import { hostname } from "node:os";
import type { Access } from "@dunlin/access";
import type { Operator, views } from "@dunlin/admin";
import { membersOf } from "@dunlin/cluster";
import type { Answer, MemberId } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import type { Drops } from "../observe/drops.ts";
import type { Tenants } from "../tenants/tenants.ts";
import { impatience } from "./impatience.ts";
import { describePartitions, worstStateOf } from "./partitions.ts";
import { sumOf, type Totals } from "./totals.ts";

export interface StatusDeps {
  readonly cluster: Cluster;
  readonly tenants: Pick<Tenants, "all" | "allStats" | "named">;
  readonly totals: Totals;
  readonly drops: Pick<Drops, "report" | "totals">;
  readonly access: Access;
}

export function serveStatus({ cluster, tenants, totals, drops, access }: StatusDeps): void {
  const joinedAtMs = cluster.scope.clock.nowMs();
  const figuresOf = (stats: readonly views.Figures[], tenant?: string): views.Figures => {
    drops.report();
    totals.announce(tenant);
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
      const stats = tenants.named.get(name) ?? tenants.all.get(name)?.stats;
      return figuresOf(stats === undefined ? [] : [stats], name);
    },
  });
}

export async function status(
  { cluster, access, totals }: StatusDeps,
  operator: Operator,
): Promise<views.Status> {
  const { membership, scope } = cluster;
  const { roster } = membership;
  const late = impatience(scope);
  // Taken now, since a member that leaves while we wait for it loses its name.
  const names = new Map(membersOf(roster).map((id) => [id, membership.nameOf(id)]));
  const silent: views.Status["silent"] = [];
  async function ask<Role extends "edge" | "matcher" | "connector">(
    role: Role,
    ids: MemberId[],
  ): Promise<(Answer<`${Role}Status`> & { name: string })[]> {
    const asked = ids.map((id) =>
      Promise.race([cluster.mesh.call(id, `${role}Status`, null), late]),
    );
    const answers: (Answer<`${Role}Status`> | undefined)[] = await Promise.all(asked);
    return ids.flatMap((id, at) => {
      const [answer, name] = [answers[at], names.get(id)!];
      if (answer === undefined) silent.push({ id, name, role });
      return answer === undefined ? [] : [{ ...answer, name }];
    });
  }
  const atMs = cluster.scope.clock.nowMs();
  const hasDeviceRegistry = access.devices !== undefined;
  const [version, answeredBy] = [membership.release, cluster.id];
  const common = { version, atMs, answeredBy, operator, hasDeviceRegistry, silent };
  const known = Promise.race([totals.whenKnown, late]);
  const { tenant } = operator;
  if (tenant !== undefined) {
    // Whatever else a member reports is a sum over all tenants, or may quote another's settings.
    const figuresByEdge = new Map(
      roster.edges.map((id) => [
        id,
        Promise.race([cluster.mesh.call(id, "tenantFigures", tenant), late]),
      ]),
    );
    const [all, partitions] = await Promise.all([
      ask("edge", roster.edges),
      describePartitions(cluster, late),
      known,
      ...figuresByEdge.values(),
    ]);
    const edges: views.Status["edges"] = [];
    for (const { id, name, release, host, joinedAtMs } of all) {
      const figures = await figuresByEdge.get(id);
      if (figures === undefined) silent.push({ id, name, role: "edge" });
      else edges.push({ id, name, release, host, joinedAtMs, figures, drops: [] });
    }
    const storeState = worstStateOf(partitions);
    return { ...common, totals: totals.of(edges, tenant), edges, matchers: [], storeState };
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
    ask("connector", roster.connectors),
    known,
  ]);
  const connectorProcesses = processes.length > 0 ? processes : undefined;
  const members = { edges, matchers, connectorProcesses };
  return { ...common, totals: totals.of(edges, undefined), ...members, store, partitions };
}

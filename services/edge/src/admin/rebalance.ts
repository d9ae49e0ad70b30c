import type { views } from "@dunlin/admin";
import type { Cluster } from "../cluster.ts";
import type { Connections } from "../mqtt/connections.ts";

/** A balancer never spreads clients exactly, and chasing the last few would only churn them. */
const TOLERANCE = 1.05;

export function serveRebalancing(
  { mesh }: Cluster,
  connections: Pick<Connections, "redirect">,
): void {
  mesh.serve({ shedClients: (count) => connections.redirect(count, count) });
}

/** Edges with more than their share disconnect up to `countMax` clients between them. */
export async function rebalance(
  { mesh, membership }: Cluster,
  countMax: number,
): Promise<views.Move[]> {
  const edges = await mesh.callEdges("edgeStatus", null);
  const total = edges.reduce((sum, { figures }) => sum + figures.connections, 0);
  const share = Math.ceil((total / edges.length) * TOLERANCE);
  let left = countMax;
  const fullestFirst = edges.sort((a, b) => b.figures.connections - a.figures.connections);
  return Promise.all(
    fullestFirst.map(async ({ id: edge, figures: { connections } }) => {
      const excess = Math.max(connections - share, 0);
      const count = Math.min(excess, left);
      left -= count;
      const edgeName = membership.nameOf(edge);
      const disconnected = count > 0 ? await mesh.call(edge, "shedClients", count) : 0;
      return { edge, edgeName, connections, excess, disconnected: disconnected ?? 0 };
    }),
  );
}

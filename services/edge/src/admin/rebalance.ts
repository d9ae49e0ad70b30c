import type { views } from "@dunlin/admin";
import type { Broker } from "../wiring.ts";
import { askEdges } from "./peers.ts";

/** A balancer never spreads clients exactly, and chasing the last few would only churn them. */
const TOLERANCE = 1.05;

export function serveRebalancing(broker: Broker): void {
  broker.node.mesh.serve({ shedClients: (count) => broker.rebalance(count, count) });
}

/** Edges with more than their share disconnect up to `countMax` clients between them. */
export async function rebalance(broker: Broker, countMax: number): Promise<views.Move[]> {
  const edges = await askEdges(broker, "edgeStatus", null);
  const total = edges.reduce((sum, { figures }) => sum + figures.connections, 0);
  const share = Math.ceil((total / edges.length) * TOLERANCE);
  let left = countMax;
  const fullestFirst = edges.sort((a, b) => b.figures.connections - a.figures.connections);
  return Promise.all(
    fullestFirst.map(async ({ id: edge, figures: { connections } }) => {
      const excess = Math.max(connections - share, 0);
      const count = Math.min(excess, left);
      left -= count;
      const disconnected = count > 0 ? await broker.node.mesh.call(edge, "shedClients", count) : 0;
      return { edge, connections, excess, disconnected: disconnected ?? 0 };
    }),
  );
}

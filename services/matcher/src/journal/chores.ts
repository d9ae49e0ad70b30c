import { DRAINING, type CallRequest } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";

const ALL_DRAINING_RETRY_MS = 250;

/** Work for a session or a group that has no connection to see to it. */
export type Chore = "tendSession" | "endOverflowing" | "tendGroup";

/** Has the edge that `pick` selects do the work, or the next one that is not stopping. */
export async function askAnEdge<Name extends Chore>(
  { mesh, membership, scope }: Cluster,
  pick: number,
  chore: Name,
  request: () => CallRequest<Name>,
): Promise<void> {
  for (
    let tries = 1;
    (await mesh.callAny("edges", pick + tries, chore, request())) === DRAINING;
    tries++
  ) {
    if (tries % membership.roster.edges.length === 0) await scope.sleep(ALL_DRAINING_RETRY_MS);
  }
}

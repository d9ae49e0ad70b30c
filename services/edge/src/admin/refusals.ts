import { largestOf, type Operator, type Parsed, type views } from "@dunlin/admin";
import type { Cluster } from "../cluster.ts";
import type { RefusedConnects } from "../observe/refused-connects.ts";

export interface RefusalsDeps {
  readonly cluster: Cluster;
  readonly refusedConnects: Pick<RefusedConnects, "all">;
}

const timeOf = ({ atMs }: { atMs: number }): number => atMs;

/** Answers other edges about the CONNECTs that this one has refused. */
export function serveRefusals({ cluster, refusedConnects }: RefusalsDeps): void {
  cluster.mesh.serve({
    recallRefusals: ({ tenant, showsUnknown, search, limit }) => {
      const isShown = (of: string | undefined): boolean =>
        of === undefined ? showsUnknown : tenant === undefined || of === tenant;
      const found = refusedConnects
        .all()
        .filter((each) => isShown(each.tenant) && each.clientId.toLowerCase().includes(search));
      const [edge, edgeName] = [cluster.id, cluster.membership.nameOf(cluster.id)];
      return largestOf(found.reverse(), timeOf, limit).map((each) => ({ ...each, edge, edgeName }));
    },
  });
}

/** A client that proved no identity may be anyone's, so no tenant's operator is shown it. */
export async function recentRefusals(
  { cluster }: RefusalsDeps,
  request: Parsed<"recentRefusals">,
  caller: Operator,
): Promise<views.RefusedConnect[]> {
  const showsUnknown = caller.tenant === undefined;
  const lists = await cluster.mesh.callEdges("recallRefusals", { ...request, showsUnknown });
  return largestOf(lists.flat(), timeOf, request.limit);
}

import type { Access } from "@dunlin/access";
import { mergePages, takePage, type views } from "@dunlin/admin";
import type { ListedGroup, TenantPaging } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import type { Directory } from "../groups/directory.ts";
import type { Journals } from "../journal/journals.ts";
import type { DropTallies } from "../observe/drop-tallies.ts";
import type { Drops } from "../observe/drops.ts";
import { filterAsWritten } from "../tenants/filters.ts";
import { needMatcher } from "./need-matcher.ts";

const MEMBERS_SHOWN_MAX = 100;
const nameOf = ({ shareName, filter }: ListedGroup): string => `${shareName}/${filter}`;
const UNDISPATCHED: views.Dispatch = { members: [], memberCount: 0, queuedBytes: 0 };

export interface GroupsDeps {
  readonly cluster: Cluster;
  readonly directory: Pick<Directory, "dispatchers">;
  readonly journals: Pick<Journals, "ask" | "askAll">;
  readonly drops: Pick<Drops, "report">;
  readonly dropTallies: Pick<DropTallies, "save">;
  readonly access: Access;
}

/** Answers other edges about the groups that this one dispatches. */
export function serveGroups({ cluster, directory, drops, dropTallies }: GroupsDeps): void {
  const { membership } = cluster;
  cluster.mesh.serve({
    describeGroup: async (group) => {
      drops.report();
      await dropTallies.save(group);
      const dispatcher = directory.dispatchers.get(group);
      if (dispatcher === undefined) return null;
      const { rotation, queue } = dispatcher;
      const shown = rotation.members.slice(0, MEMBERS_SHOWN_MAX);
      const members = shown.map(({ edge, info: { clientId, qos, inbox }, heldCount }) => ({
        clientId,
        edge,
        edgeName: membership.nameOf(edge),
        qos,
        isPersistent: inbox !== undefined,
        inflightCount: heldCount,
      }));
      return {
        dispatcher: cluster.id,
        dispatcherName: membership.nameOf(cluster.id),
        memberCount: rotation.size,
        queuedBytes: queue.bytes,
        members,
      };
    },
  });
}

export async function listGroups(
  { cluster, journals, access }: GroupsDeps,
  request: TenantPaging,
): Promise<views.Page<views.Group>> {
  needMatcher(cluster);
  const { tenant } = request;
  const page = mergePages(await journals.askAll("listGroups", request), nameOf, request);
  const query = { tenant, groups: page.items.map(nameOf), limit: MEMBERS_SHOWN_MAX };
  const absences = page.items.length > 0 ? await journals.askAll("listOfflineMembers", query) : [];
  const settings = access.tenant(tenant);
  const items = page.items.map(async ({ group, dispatcher, ...listed }, at) => {
    const dispatch =
      dispatcher === undefined
        ? undefined
        : await cluster.mesh.call(dispatcher, "describeGroup", group);
    return {
      ...listed,
      filter: filterAsWritten(settings, listed.filter),
      ...(dispatch ?? UNDISPATCHED),
      ...mergeAbsences(absences.map((ofPartition) => ofPartition[at]!)),
      drops: [...(await journals.ask(group, "readGroupDrops", group))],
    };
  });
  return { ...page, items: await Promise.all(items) };
}

function mergeAbsences(parts: readonly views.Absence[]): views.Absence {
  const members = parts.flatMap(({ offlineMembers }) => offlineMembers);
  return {
    offlineMembers: takePage(members, ({ clientId }) => clientId, { limit: MEMBERS_SHOWN_MAX })
      .items,
    offlineMemberCount: parts.reduce((sum, part) => sum + part.offlineMemberCount, 0),
  };
}

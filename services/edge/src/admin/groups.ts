import type { Access } from "@dunlin/access";
import type { views } from "@dunlin/admin";
import type { Store } from "@dunlin/store";
import type { TenantPaging } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import type { Directory } from "../groups/directory.ts";
import { filterAsWritten } from "../tenants/filters.ts";
import { askMatcher } from "./ask-matcher.ts";

const MEMBERS_SHOWN_MAX = 100;
const UNDISPATCHED: views.Dispatch = { members: [], memberCount: 0, queuedBytes: 0 };

export interface GroupsDeps {
  readonly cluster: Cluster;
  readonly directory: Pick<Directory, "dispatchers">;
  readonly store: Pick<Store, "sessions">;
  readonly access: Access;
}

/** Answers other edges about the groups that this one dispatches. */
export function serveGroups({ cluster, directory, store }: GroupsDeps): void {
  cluster.mesh.serve({
    describeGroup: async (group) => {
      const dispatcher = directory.dispatchers.get(group);
      if (dispatcher === undefined) return null;
      const { rotation, queue } = dispatcher;
      const shown = rotation.members.slice(0, MEMBERS_SHOWN_MAX);
      const members = shown.map(async ({ edge, info, heldCount: inflightCount }) => {
        const clientId = (await store.sessions.get(info.session))?.value.clientId;
        if (clientId === undefined) return [];
        return [
          { clientId, edge, qos: info.qos, isPersistent: info.inbox !== undefined, inflightCount },
        ];
      });
      return {
        dispatcher: cluster.id,
        memberCount: rotation.size,
        queuedBytes: queue.bytes,
        members: (await Promise.all(members)).flat(),
      };
    },
  });
}

export async function listGroups(
  { cluster, access }: GroupsDeps,
  request: TenantPaging,
): Promise<views.Page<views.Group>> {
  const page = await askMatcher(cluster, "listGroups", request);
  const settings = access.tenant(request.tenant);
  const items = page.items.map(async ({ group, dispatcher, ...listed }) => {
    const dispatch =
      dispatcher === undefined
        ? undefined
        : await cluster.mesh.call(dispatcher, "describeGroup", group);
    const filter = filterAsWritten(settings, listed.filter);
    return { ...listed, filter, ...(dispatch ?? UNDISPATCHED) };
  });
  return { ...page, items: await Promise.all(items) };
}

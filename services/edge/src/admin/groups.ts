import type { Access } from "@dunlin/access";
import { mergePages, type views } from "@dunlin/admin";
import type { TenantPaging } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import type { Directory } from "../groups/directory.ts";
import type { Journals } from "../journal/journals.ts";
import { filterAsWritten } from "../tenants/filters.ts";
import { needMatcher } from "./need-matcher.ts";

const MEMBERS_SHOWN_MAX = 100;
const UNDISPATCHED: views.Dispatch = { members: [], memberCount: 0, queuedBytes: 0 };

export interface GroupsDeps {
  readonly cluster: Cluster;
  readonly directory: Pick<Directory, "dispatchers">;
  readonly journals: Pick<Journals, "askAll">;
  readonly access: Access;
}

/** Answers other edges about the groups that this one dispatches. */
export function serveGroups({ cluster, directory }: GroupsDeps): void {
  cluster.mesh.serve({
    describeGroup: (group) => {
      const dispatcher = directory.dispatchers.get(group);
      if (dispatcher === undefined) return null;
      const { rotation, queue } = dispatcher;
      const shown = rotation.members.slice(0, MEMBERS_SHOWN_MAX);
      const members = shown.map(({ edge, info: { clientId, qos, inbox }, heldCount }) => ({
        clientId,
        edge,
        qos,
        isPersistent: inbox !== undefined,
        inflightCount: heldCount,
      }));
      return {
        dispatcher: cluster.id,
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
  const pages = await journals.askAll("listGroups", request);
  const page = mergePages(pages, ({ shareName, filter }) => `${shareName}/${filter}`, request);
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

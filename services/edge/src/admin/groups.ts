import type { views } from "@dunlin/admin";
import type { TenantPaging } from "@dunlin/wire";
import { filterAsWritten } from "../tenants/filters.ts";
import type { Broker } from "../wiring.ts";
import { askMatcher } from "./peers.ts";

const MEMBERS_SHOWN_MAX = 100;
const UNDISPATCHED: views.Dispatch = { members: [], memberCount: 0, queuedBytes: 0 };

/** Answers other edges about the groups that this one dispatches. */
export function serveGroups({ node, directory, store }: Broker): void {
  node.mesh.serve({
    describeGroup: async (group) => {
      const dispatcher = directory.dispatchers.get(group);
      if (dispatcher === undefined) return null;
      const { rotation, queue } = dispatcher;
      const members = rotation.states
        .slice(0, MEMBERS_SHOWN_MAX)
        .map(async ({ edge, member, heldCount }) => {
          const { session, qos, inbox } = member;
          const clientId = (await store.sessions.get(session))?.value.clientId;
          if (clientId === undefined) return [];
          return [
            { clientId, edge, qos, isPersistent: inbox !== undefined, inflightCount: heldCount },
          ];
        });
      return {
        dispatcher: node.id,
        memberCount: rotation.size,
        queuedBytes: queue.bytes,
        members: (await Promise.all(members)).flat(),
      };
    },
  });
}

export async function listGroups(
  broker: Broker,
  request: TenantPaging,
): Promise<views.Page<views.Group>> {
  const page = await askMatcher(broker, "listGroups", request);
  const settings = broker.options.access.tenant(request.tenant);
  const items = page.items.map(async ({ group, dispatcher, ...listed }) => {
    const dispatch =
      dispatcher === undefined
        ? undefined
        : await broker.node.mesh.call(dispatcher, "describeGroup", group);
    return {
      ...listed,
      filter: filterAsWritten(settings, listed.filter),
      ...(dispatch ?? UNDISPATCHED),
    };
  });
  return { ...page, items: await Promise.all(items) };
}

// What a partition's owner tells operators. All of it is in memory.
import { sessionOrder, takePage, type views } from "@dunlin/admin";
import { inTurns } from "@dunlin/runtime";
import { expiresAtMs, type PartitionState } from "@dunlin/store";
import {
  isConnectorGroup,
  type PartitionAnswer,
  type PartitionQuery,
  type SessionRecord,
} from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import { backlogOf, largestInboxes, largestTenants } from "./holders.ts";
import { childrenOf } from "./retained-tree.ts";

interface Served {
  readonly cluster: Pick<Cluster, "membership" | "scope">;
  readonly partition: { readonly state: PartitionState };
}

export const OPERATOR_ANSWERS = {
  listHolders: ({ partition: { state } }: Served): PartitionAnswer<"listHolders"> => ({
    inboxes: largestInboxes(state),
    tenants: largestTenants(state),
  }),

  countStored: (
    { partition: { state } }: Served,
    tenant: string,
  ): PartitionAnswer<"countStored"> => ({
    offlineSessions: offline(state, (record) => record.tenant === tenant).length,
    retainedTopics: state.retained.index.count(tenant),
  }),

  listOffline: (
    { partition: { state } }: Served,
    { tenant, search, sort, ...paging }: PartitionQuery<"listOffline">,
  ): PartitionAnswer<"listOffline"> => {
    const found = offline(
      state,
      (each) => each.tenant === tenant && each.clientId.toLowerCase().includes(search),
    );
    return takePage(
      found.map((record) => viewOf(state, record)),
      sessionOrder(sort),
      paging,
    );
  },

  findOffline: ({ partition: { state } }: Served, clientId: string): string[] =>
    offline(state, (record) => record.clientId === clientId).map(({ tenant }) => tenant),

  listGroups: (
    { partition: { state } }: Served,
    { tenant, ...paging }: PartitionQuery<"listGroups">,
  ): PartitionAnswer<"listGroups"> => {
    const groups = [...state.groups]
      .filter(([, { record }]) => record.tenant === tenant)
      .map(([group, { record, inbox }]) => {
        const { shareName, filter, dispatcher } = record;
        return {
          group,
          shareName,
          filter,
          dispatcher: dispatcher?.edge,
          backlog: backlogOf(inbox),
        };
      });
    return takePage(groups, ({ shareName, filter }) => `${shareName}/${filter}`, paging);
  },

  readGroupDrops: ({ partition }: Served, group: string): PartitionAnswer<"readGroupDrops"> =>
    partition.state.groups.get(group)?.inbox!.drops ?? [],

  listOfflineMembers: async (
    { partition: { state }, cluster: { membership, scope } }: Served,
    { tenant, groups, limit }: PartitionQuery<"listOfflineMembers">,
  ): Promise<views.Absence[]> => {
    const absences = new Map<string, views.Absence>(
      groups.map((name) => [name, { offlineMembers: [], offlineMemberCount: 0 }]),
    );
    for await (const run of inTurns(scope.clock, state.sessions.values()))
      for (const { record, subscriptions } of run) {
        const { clientId, owner, offlineSinceMs } = record;
        if (record.tenant !== tenant || (owner && membership.has(owner.edge))) continue;
        for (const { shareName, filter, qos } of subscriptions?.values() ?? []) {
          const absence = shareName && absences.get(`${shareName}/${filter}`);
          if (absence && ++absence.offlineMemberCount <= limit)
            absence.offlineMembers.push({ clientId, qos, offlineSinceMs });
        }
      }
    return [...absences.values()];
  },

  listStoredTenants: (
    { partition: { state } }: Served,
    paging: PartitionQuery<"listStoredTenants">,
  ): PartitionAnswer<"listStoredTenants"> => {
    const tenants = [...state.accounts.byTenant.values()]
      .filter((account) => !isConnectorGroup(account))
      .map(({ tenant }) => ({ name: tenant, connections: 0 }));
    return takePage(tenants, ({ name }) => name, paging);
  },

  measureInbox: ({ partition: { state } }: Served, inbox: number): views.Backlog =>
    backlogOf(state.inboxes.get(inbox)),

  browseRetained: (
    { partition: { state } }: Served,
    { tenant, parent, ...paging }: PartitionQuery<"browseRetained">,
  ): PartitionAnswer<"browseRetained"> => childrenOf(state.retained.index, tenant, parent, paging),
};

function offline(
  state: PartitionState,
  isWanted: (record: SessionRecord) => boolean,
): SessionRecord[] {
  const found: SessionRecord[] = [];
  for (const { record } of state.sessions.values()) {
    if (record.owner === undefined && record.state !== undefined && isWanted(record))
      found.push(record);
  }
  return found;
}

function viewOf(state: PartitionState, record: SessionRecord): views.OfflineSession {
  const { clientId, offlineSinceMs = 0 } = record;
  const endMs = expiresAtMs(record);
  const inbox = backlogOf(state.inboxes.get(record.state!.inbox));
  return { clientId, offlineSinceMs, expiresAtMs: endMs === Infinity ? undefined : endMs, inbox };
}

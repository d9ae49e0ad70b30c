// What holds a partition's room, for operators and for the metrics.
import { largestOf, type views } from "@dunlin/admin";
import type { Inbox, PartitionState } from "@dunlin/store";
import { isConnectorGroup } from "@dunlin/wire";

export function backlogOf(inbox: Inbox | undefined): views.Backlog {
  const { count: messages = 0, bytes = 0, missedCount: missed = 0 } = inbox ?? {};
  return { messages, bytes, missed, isExact: true };
}

export function kindOf({ sessions }: PartitionState, inbox: Inbox): views.Holder["kind"] {
  if (inbox.isForGroup) return isConnectorGroup(inbox.account) ? "connector" : "group";
  return sessions.get(inbox.key)!.record.owner === undefined ? "offline" : "connected";
}

export function largestInboxes(state: PartitionState): views.Holder[] {
  const largest = largestOf(state.inboxes.values(), ({ bytes }) => bytes);
  return largest.map((inbox) => {
    const owner = state.ownerOf(inbox);
    const kind = kindOf(state, inbox);
    const name =
      "clientId" in owner
        ? owner.clientId
        : kind === "group"
          ? `$share/${owner.shareName}/${owner.filter}`
          : owner.shareName;
    const isSetAside =
      (kind === "connector" && "filter" in owner && owner.filter === "set-aside") || undefined;
    return { kind, tenant: owner.tenant, name, isSetAside, backlog: backlogOf(inbox) };
  });
}

export function largestTenants({ accounts }: PartitionState): string[] {
  const tenants = [...accounts.byTenant.values()].filter((each) => !isConnectorGroup(each));
  return largestOf(tenants, (each) => each.inboxBytes + each.retainedBytes).map(
    ({ tenant }) => tenant,
  );
}

import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import { usePages } from "../api/use-pages.ts";
import { backlog, counted, number, size } from "../parts/format.ts";
import { Card, Facts, Fold } from "../parts/layout.tsx";
import { Paged } from "../parts/paged.tsx";
import { Empty } from "../parts/states.tsx";
import { Table } from "../parts/table.tsx";
import { ClientLink, Text, When } from "../parts/text.tsx";
import { Drops } from "../parts/trouble.tsx";
import { linkTo, type Params } from "../shell/place.ts";

const REFRESH_MS = 2000;
/** More members than this are folded away. */
const OPEN_MEMBERS_MAX = 10;

export function GroupsPage({ tenant }: Params): JSX.Element {
  const pages = usePages("listGroups", { tenant }, REFRESH_MS);
  const empty = (
    <div class="card">
      <Empty title="There is no share group">
        A client joins one by subscribing to <code>$share/NAME/FILTER</code>.
      </Empty>
    </div>
  );
  return (
    <Paged pages={pages} empty={empty}>
      {(items) => (
        <div class="stack">
          {items.map((group) => (
            <Group key={`${group.shareName}/${group.filter}`} {...group} />
          ))}
        </div>
      )}
    </Paged>
  );
}

function Group(group: views.Group): JSX.Element {
  const { shareName, filter, dispatcher, dispatcherName, memberCount, offlineMemberCount } = group;
  const trace = (
    <a class="button" href={linkTo("fan-out", { filter })}>
      Trace
    </a>
  );
  return (
    <Card title={<Text value={shareName} />} actions={trace}>
      <Facts
        facts={{
          Filter: <Text value={filter} />,
          Members: (
            <span class={memberCount > 0 ? "light good" : "light warn"}>
              {number(memberCount)} online
              {offlineMemberCount > 0 && `, ${number(offlineMemberCount)} offline`}
            </span>
          ),
          "Stored backlog": backlog(group.backlog),
          "Waiting in memory": size(group.queuedBytes),
          "Dispatched by": dispatcher ? (
            <code title={dispatcher}>{dispatcherName}</code>
          ) : (
            "No edge"
          ),
        }}
      />
      <Drops drops={group.drops} />
      <Members {...group} />
    </Card>
  );
}

function Members(group: views.Group): JSX.Element | null {
  const members = [...group.members, ...group.offlineMembers];
  if (members.length === 0) return null;
  const isWhole = members.length >= group.memberCount + group.offlineMemberCount;
  const listed = (isWhole ? "" : "The first ") + counted(members.length, "member");
  return (
    <Fold summary={listed} startsOpen={members.length <= OPEN_MEMBERS_MAX}>
      <Table
        rows={members.sort((a, b) => a.clientId.localeCompare(b.clientId))}
        keyOf={({ clientId }) => clientId}
        numeric={["QoS", "In flight"]}
        columns={{
          Member: ({ clientId }) => <ClientLink clientId={clientId} />,
          State: (member) =>
            "edge" in member ? (
              <span class="light good">online</span>
            ) : (
              <span class="light warn">
                offline
                {member.offlineSinceMs !== undefined && (
                  <span class="muted">
                    , left <When atMs={member.offlineSinceMs} />
                  </span>
                )}
              </span>
            ),
          Edge: (member) =>
            "edge" in member ? <code title={member.edge}>{member.edgeName}</code> : "–",
          Session: (member) => ("edge" in member && !member.isPersistent ? "clean" : "persistent"),
          QoS: ({ qos }) => qos,
          "In flight": (member) => ("edge" in member ? number(member.inflightCount) : "–"),
        }}
      />
    </Fold>
  );
}

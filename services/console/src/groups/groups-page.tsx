import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import { usePages } from "../api/use-pages.ts";
import { backlog, counted, number, size } from "../parts/format.ts";
import { Card, Facts, Fold } from "../parts/layout.tsx";
import { Paged } from "../parts/paged.tsx";
import { Empty } from "../parts/states.tsx";
import { Table } from "../parts/table.tsx";
import { ClientLink, Text } from "../parts/text.tsx";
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
  const { shareName, filter, dispatcher, members, memberCount } = group;
  const listed =
    (members.length < memberCount ? "The first " : "") + counted(members.length, "member");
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
            </span>
          ),
          "Stored backlog": backlog(group.backlog),
          "Waiting in memory": size(group.queuedBytes),
          "Dealt by edge": dispatcher === undefined ? "None" : <code>{dispatcher}</code>,
        }}
      />
      {members.length > 0 && (
        <Fold summary={listed} startsOpen={members.length <= OPEN_MEMBERS_MAX}>
          <Table
            rows={members.toSorted((a, b) => a.clientId.localeCompare(b.clientId))}
            keyOf={({ clientId }) => clientId}
            numeric={["QoS", "In flight"]}
            columns={{
              Member: ({ clientId }) => <ClientLink clientId={clientId} />,
              Edge: ({ edge }) => <code>{edge}</code>,
              Session: ({ isPersistent }) => (isPersistent ? "persistent" : "clean"),
              QoS: ({ qos }) => qos,
              "In flight": ({ inflightCount }) => number(inflightCount),
            }}
          />
        </Fold>
      )}
    </Card>
  );
}

import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import { usePages } from "../api/use-pages.ts";
import { backlog, number } from "../parts/format.ts";
import { Member } from "../parts/member.tsx";
import { Paged } from "../parts/paged.tsx";
import { Empty } from "../parts/states.tsx";
import { Table } from "../parts/table.tsx";
import { Text, When } from "../parts/text.tsx";
import { linkWith, type Params } from "../shell/place.ts";
import { ConnectorDetail } from "./connector-detail.tsx";
import { State } from "./state.tsx";

const REFRESH_MS = 2000;

interface Props extends Params {
  readonly processes: readonly views.ConnectorStatus[] | undefined;
}

export function ConnectorsPage({ connector: chosen, message, processes = [] }: Props): JSX.Element {
  const pages = usePages("listConnectors", {}, REFRESH_MS);
  const empty = (
    <Empty title="There is no connector">
      A connector carries messages to and from NATS, a webhook or another broker. List yours in{" "}
      <code>connectors-file</code>.
    </Empty>
  );
  return (
    <>
      {processes.flatMap(({ id, failedReloads }) =>
        failedReloads.map(({ setting, cause, sinceMs }) => (
          <p class="notice warn" role="alert" key={`${id} ${setting}`}>
            The process <Member id={id} /> failed to reload <code>{setting}</code>{" "}
            <When atMs={sinceMs} />, and keeps the last good version. <Text value={cause} />
          </p>
        )),
      )}
      <section class="card" aria-label="Connectors">
        <Paged pages={pages} empty={empty}>
          {(items) => <List items={items} chosen={chosen} />}
        </Paged>
      </section>
      {chosen !== undefined && (
        <ConnectorDetail key={chosen} name={chosen} list={pages} message={message} />
      )}
    </>
  );
}

function List({ items, chosen }: { items: views.Connector[]; chosen?: string }): JSX.Element {
  return (
    <Table
      rows={items}
      keyOf={({ name }) => name}
      numeric={["Set aside"]}
      columns={{
        Connector: ({ name }) => (
          <a
            href={linkWith({ connector: name, message: undefined })}
            aria-current={name === chosen}
          >
            <Text value={name} />
          </a>
        ),
        State: (connector) => <State {...connector} />,
        Type: ({ type }) => type,
        Tenant: ({ tenant }) => (tenant === "*" ? <i>all</i> : tenant),
        Backlog: (connector) => backlog(connector.backlog),
        Oldest: ({ backlog: { oldestAtMs } }) => (oldestAtMs ? <When atMs={oldestAtMs} /> : "–"),
        "Set aside": ({ setAside: { messages } }) =>
          messages > 0 ? <span class="badge warn">{number(messages)}</span> : 0,
        "Last error": ({ lastError }) =>
          lastError ? (
            <>
              <Text value={lastError.message} />{" "}
              <span class="muted">
                <When atMs={lastError.atMs} />
              </span>
            </>
          ) : (
            "–"
          ),
      }}
    />
  );
}

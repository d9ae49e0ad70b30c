// Connected clients and offline sessions, a page at a time.
import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import { usePages } from "../api/use-pages.ts";
import { backlog, number, size } from "../parts/format.ts";
import { Paged } from "../parts/paged.tsx";
import { Empty } from "../parts/states.tsx";
import { Table } from "../parts/table.tsx";
import { Text, When } from "../parts/text.tsx";
import { linkWith, type Params } from "../shell/place.ts";

export const LIST_REFRESH_MS = 5000;

export function Connected({ tenant, search, client }: Params): JSX.Element {
  const pages = usePages("listClients", { tenant, search }, LIST_REFRESH_MS);
  const empty = search ? (
    <p class="aside">No connected client matches.</p>
  ) : (
    <Empty title="No client is connected">Clients appear here as they connect.</Empty>
  );
  return (
    <Paged pages={pages} empty={empty}>
      {(items) => (
        <Table<views.Connection>
          rows={items}
          keyOf={({ clientId }) => clientId}
          numeric={["Subscriptions", "Published", "Delivered", "In flight", "Queued", "Connected"]}
          columns={{
            Client: ({ clientId }) => <Choice clientId={clientId} chosen={client} />,
            Edge: ({ edge, edgeName }) => <code title={edge}>{edgeName}</code>,
            // The details take the room of these.
            ...(client === undefined && {
              User: ({ username }) => username && <Text value={username} />,
              MQTT: ({ protocol }) => protocol,
              Session: ({ isPersistent }) => (isPersistent ? "persistent" : "clean"),
              Subscriptions: ({ subscriptionCount }) => number(subscriptionCount),
              Published: ({ counters }) => number(counters.messagesReceived),
              Delivered: ({ counters }) => number(counters.messagesSent),
              "In flight": ({ inflightCount }) => number(inflightCount),
              Queued: ({ queuedBytes }) => size(queuedBytes),
            }),
            Connected: ({ connectedAtMs }) => <When atMs={connectedAtMs} />,
          }}
        />
      )}
    </Paged>
  );
}

export function Offline({ tenant, search, client }: Params): JSX.Element {
  const pages = usePages("listSessions", { tenant, search }, LIST_REFRESH_MS);
  const empty = search ? (
    <p class="aside">No offline session matches.</p>
  ) : (
    <Empty title="No session is offline">Persistent sessions wait here.</Empty>
  );
  return (
    <Paged pages={pages} empty={empty}>
      {(items) => (
        <Table<views.OfflineSession>
          rows={items}
          keyOf={({ clientId }) => clientId}
          numeric={["Disconnected", "Expires"]}
          columns={{
            Client: ({ clientId }) => <Choice clientId={clientId} chosen={client} />,
            Inbox: ({ inbox }) => backlog(inbox),
            Disconnected: ({ offlineSinceMs }) => <When atMs={offlineSinceMs} />,
            ...(client === undefined && {
              Expires: ({ expiresAtMs }) => (expiresAtMs ? <When atMs={expiresAtMs} /> : "never"),
            }),
          }}
        />
      )}
    </Paged>
  );
}

/** A link that opens a client's details beside the list. */
export function Choice({ clientId, chosen }: { clientId: string; chosen?: string }): JSX.Element {
  return (
    <a href={linkWith({ client: clientId })} aria-current={clientId === chosen}>
      <Text value={clientId} />
    </a>
  );
}

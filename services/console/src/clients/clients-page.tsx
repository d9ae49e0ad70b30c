import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { usePages } from "../api/use-pages.ts";
import { Field, Form } from "../parts/form.tsx";
import { number, size } from "../parts/format.ts";
import { Paged } from "../parts/paged.tsx";
import { Empty } from "../parts/states.tsx";
import { Table } from "../parts/table.tsx";
import { Text, When } from "../parts/text.tsx";
import { linkWith, type Params } from "../shell/place.ts";
import { ClientDetail } from "./client-detail.tsx";

const REFRESH_MS = 5000;
/** Each search reads through every client, so it waits for a pause in the typing. */
const TYPING_MS = 250;

export function ClientsPage(params: Params): JSX.Element {
  const { tenant, client, show } = params;
  const timer = useRef<number>(undefined);
  const search = (text?: string): void => location.replace(linkWith({ search: text || undefined }));
  function searchSoon(text: string): void {
    clearTimeout(timer.current);
    timer.current = window.setTimeout(() => search(text), TYPING_MS);
  }
  useEffect(() => () => clearTimeout(timer.current), []);

  const isOffline = show === "offline";
  return (
    <div class={client === undefined ? undefined : "split"}>
      <section class="card" aria-label="Clients">
        <Form class="toolbar" onSubmit={(fields) => search(fields.search)}>
          <Field
            label="Search"
            name="search"
            placeholder="Part of a client id"
            preset={params.search}
            onInput={({ currentTarget }) => searchSoon(currentTarget.value)}
          />
          <div class="tabs">
            <a href={linkWith({ show: undefined })} aria-current={!isOffline}>
              Connected
            </a>
            <a href={linkWith({ show: "offline" })} aria-current={isOffline}>
              Offline
            </a>
          </div>
        </Form>
        {isOffline ? <Offline {...params} /> : <Connected {...params} />}
      </section>
      {client !== undefined && <ClientDetail key={client} tenant={tenant} clientId={client} />}
    </div>
  );
}

function Connected({ tenant, search, client }: Params): JSX.Element {
  const pages = usePages("listClients", { tenant, search }, REFRESH_MS);
  const empty = (
    <Empty title={search ? "No connected client matches" : "No client is connected"}>
      {search ? <OpenById clientId={search} /> : "Clients appear here as they connect."}
    </Empty>
  );
  return (
    <Paged pages={pages} empty={empty}>
      {(items) => (
        <Table<views.Connection>
          rows={items}
          keyOf={({ clientId }) => clientId}
          numeric={["Subscriptions", "In flight", "Queued", "Connected"]}
          columns={{
            Client: ({ clientId }) => <Choice clientId={clientId} chosen={client} />,
            Edge: ({ edge }) => <code>{edge}</code>,
            // The details take the room of these.
            ...(client === undefined && {
              User: ({ username }) => username && <Text value={username} />,
              MQTT: ({ protocol }) => protocol,
              Session: ({ isPersistent }) => (isPersistent ? "persistent" : "clean"),
              Subscriptions: ({ subscriptionCount }) => number(subscriptionCount),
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

function Offline({ tenant, search, client }: Params): JSX.Element {
  const pages = usePages("listSessions", { tenant, search }, REFRESH_MS);
  const empty = (
    <Empty title={search ? "No offline session matches" : "No session is offline"}>
      {search ? <OpenById clientId={search} /> : "Persistent sessions wait here."}
    </Empty>
  );
  return (
    <Paged pages={pages} empty={empty}>
      {(items) => (
        <Table
          rows={items}
          keyOf={({ clientId }) => clientId}
          numeric={["Disconnected", "Expires"]}
          columns={{
            Client: ({ clientId }) => <Choice clientId={clientId} chosen={client} />,
            Disconnected: ({ offlineSinceMs }) => <When atMs={offlineSinceMs} />,
            Expires: ({ expiresAtMs }) => (expiresAtMs ? <When atMs={expiresAtMs} /> : "never"),
          }}
        />
      )}
    </Paged>
  );
}

function Choice({ clientId, chosen }: { clientId: string; chosen?: string }): JSX.Element {
  return (
    <a href={linkWith({ client: clientId })} aria-current={clientId === chosen}>
      <Text value={clientId} />
    </a>
  );
}

/** A client that has left with no session is in neither list, but its history is kept. */
function OpenById({ clientId }: { clientId: string }): JSX.Element {
  return (
    <a href={linkWith({ client: clientId })}>
      Look up <Text value={clientId} /> as a whole id
    </a>
  );
}

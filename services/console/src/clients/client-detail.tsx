import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { call } from "../api/client.ts";
import { PAGE_ROWS } from "../api/use-pages.ts";
import { useQuery } from "../api/use-query.ts";
import { Confirm } from "../parts/confirm.tsx";
import { backlog, counted, number, size } from "../parts/format.ts";
import { Card, Facts } from "../parts/layout.tsx";
import { MessageDetail } from "../parts/message.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { Table } from "../parts/table.tsx";
import { useTenantName } from "../parts/tenant-name.ts";
import { Text, When } from "../parts/text.tsx";
import { Trouble } from "../parts/trouble.tsx";
import { May } from "../shell/permissions.tsx";
import { linkTo, linkWith } from "../shell/place.ts";

const REFRESH_MS = 2000;

const TONES: Record<views.Client["state"], string> = {
  connected: "good",
  offline: "warn",
  gone: "",
};

export function ClientDetail(who: { tenant?: string; clientId: string }): JSX.Element {
  const { tenant, clientId } = who;
  const tenantName = useTenantName(tenant);
  const query = useQuery("showClient", { tenant, clientId }, REFRESH_MS);
  const kick = (): Promise<void> => call("kickClient", { tenant, clientId }).then(query.reload);
  // It follows the whole list in the page's order, so the keyboard is brought to it.
  const panel = useRef<HTMLDivElement>(null);
  useEffect(() => panel.current?.focus({ preventScroll: true }), []);

  const actions = (
    <>
      <a class="button" href={linkTo("fan-out", { client: clientId })}>
        Trace
      </a>
      <May call="kickClient">
        <Confirm
          verb="Kick"
          name={clientId}
          tenant={tenantName}
          isOffered={query.data?.connection !== undefined}
          act={kick}
        >
          Its will is published, and a persistent session stays. It may connect again at once.
        </Confirm>
      </May>
      <a class="button" href={linkWith({ client: undefined })}>
        Close
      </a>
    </>
  );
  const missing = (
    <Empty title="No such client">
      In the tenant <Text value={tenantName} />, it has no connection, no session and no recent
      history.
    </Empty>
  );
  return (
    <div class="detail" ref={panel} tabIndex={-1}>
      <Card title={<Text value={clientId} />} actions={actions}>
        <Loaded query={query} missing={missing}>
          {(client) => (
            <>
              <Summary {...client} tenant={tenantName} />
              <Counters {...client} />
              <Trouble {...client} />
              {client.subscriptionCount > 0 && <Subscriptions {...client} />}
              {client.will && <Will {...client.will} />}
            </>
          )}
        </Loaded>
      </Card>
    </div>
  );
}

function Summary(client: views.Client & { tenant: string }): JSX.Element {
  const { state, connection, session, inbox, will, drops, subscriptionCount } = client;
  return (
    <Facts
      facts={{
        State: <span class={`light ${TONES[state]}`}>{state}</span>,
        Tenant: <Text value={client.tenant} />,
        ...(connection && {
          Connected: <When atMs={connection.connectedAtMs} />,
          Edge: <code title={connection.edge}>{connection.edgeName}</code>,
          Address: connection.address,
          User: connection.username && <Text value={connection.username} />,
          MQTT: connection.protocol,
          Session: connection.isPersistent ? "Persistent" : "Clean",
          "Keep-alive":
            connection.keepAliveSeconds > 0 ? `${connection.keepAliveSeconds} s` : "Off",
          "In flight": number(connection.inflightCount),
          Queued: size(connection.queuedBytes),
        }),
        ...(session && {
          Disconnected: <When atMs={session.offlineSinceMs} />,
          Expires: session.expiresAtMs ? <When atMs={session.expiresAtMs} /> : "Never",
        }),
        Inbox: inbox && backlog(inbox),
        Subscriptions: subscriptionCount > 0 ? undefined : "None",
        Will: will ? undefined : "None",
        "Recent drops": drops.length > 0 ? undefined : "None",
      }}
    />
  );
}

function Counters({ counters }: views.Client): JSX.Element {
  return (
    <>
      <h3>Counted by the running edges</h3>
      <Facts
        facts={{
          Published: counted(counters.messagesReceived, "message"),
          Delivered: counted(counters.messagesSent, "message"),
          Dropped: counted(counters.drops, "message"),
          "Bytes in": size(counters.bytesReceived),
          "Bytes out": size(counters.bytesSent),
          Reconnects: number(counters.reconnects),
        }}
      />
    </>
  );
}

function Subscriptions({ subscriptions, subscriptionCount }: views.Client): JSX.Element {
  const [isWhole, setWhole] = useState(false);
  const rows = isWhole ? subscriptions : subscriptions.slice(0, PAGE_ROWS);
  return (
    <>
      <h3>{counted(subscriptionCount, "subscription")}</h3>
      {rows.length > 0 && (
        <Table
          rows={rows}
          keyOf={({ filter }) => filter}
          columns={{
            Filter: ({ filter }) => <Text value={filter} />,
            QoS: ({ qos }) => qos,
            Options: ({ noLocal, retainAsPublished, subscriptionId }) => (
              <span class="row">
                {noLocal && <span class="badge">No Local</span>}
                {retainAsPublished && <span class="badge">Retain As Published</span>}
                {subscriptionId > 0 && <span class="badge">id {subscriptionId}</span>}
              </span>
            ),
          }}
        />
      )}
      {rows.length < subscriptionCount && (
        <div class="pager">
          <span class="muted">The first {number(rows.length)}</span>
          {!isWhole && (
            <button onClick={() => setWhole(true)}>Show {number(subscriptions.length)}</button>
          )}
        </div>
      )}
    </>
  );
}

function Will(will: NonNullable<views.Client["will"]>): JSX.Element {
  return (
    <>
      <h3>Will</h3>
      <p class="line">
        <Text value={will.topic} /> {will.retain && <span class="badge">retained</span>}{" "}
        {will.delaySeconds > 0 && <span class="badge">after {number(will.delaySeconds)} s</span>}
      </p>
      <MessageDetail message={will} />
    </>
  );
}

import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import { number, size } from "../parts/format.ts";
import { Card } from "../parts/layout.tsx";
import { Empty } from "../parts/states.tsx";
import { Table } from "../parts/table.tsx";
import { Text } from "../parts/text.tsx";
import { linkTo } from "../shell/place.ts";
import { Meter } from "./meter.tsx";

const KINDS: Record<views.Holder["kind"], string> = {
  offline: "offline session",
  connected: "connected session",
  group: "share group",
  connector: "connector",
};

export function LargestBacklogs({ largestInboxes }: views.Store): JSX.Element {
  return (
    <Card title="Largest backlogs">
      {largestInboxes.length === 0 ? (
        <Empty title="No message is waiting" />
      ) : (
        <Table
          rows={largestInboxes}
          keyOf={({ kind, isSetAside, tenant, name }) => `${kind} ${isSetAside} ${tenant} ${name}`}
          numeric={["Messages", "Size", "Dropped for lack of room"]}
          columns={{
            Name: (holder) => (
              <a href={linkToHolder(holder)}>
                <Text value={holder.name} />
              </a>
            ),
            Kind: ({ kind, isSetAside }) => KINDS[kind] + (isSetAside ? ", set aside" : ""),
            Tenant: ({ tenant }) => tenant || "–",
            Messages: ({ backlog }) => number(backlog.messages),
            Size: ({ backlog }) => size(backlog.bytes),
            "Dropped for lack of room": ({ backlog: { missed } }) =>
              missed > 0 ? <span class="badge bad">{number(missed)}</span> : 0,
          }}
        />
      )}
    </Card>
  );
}

function linkToHolder({ kind, tenant, name }: views.Holder): string {
  if (kind === "connector") return linkTo("connectors", { connector: name });
  if (kind === "group") return linkTo("groups", { tenant });
  return linkTo("clients", { tenant, client: name });
}

export function LargestTenants({ largestTenants }: views.Store): JSX.Element {
  return (
    <Card title="Largest tenants">
      {largestTenants.length === 0 ? (
        <Empty title="No tenant has a stored message" />
      ) : (
        <Table
          rows={largestTenants}
          keyOf={({ name }) => name}
          numeric={["Stored", "Limit"]}
          columns={{
            Tenant: ({ name }) => <Text value={name} />,
            Used: ({ name, bytes, bytesMax }) =>
              bytesMax === undefined ? "–" : <Meter label={name} share={bytes / bytesMax} />,
            Stored: ({ bytes }) => size(bytes),
            Limit: ({ bytesMax }) => (bytesMax === undefined ? "None" : size(bytesMax)),
          }}
        />
      )}
    </Card>
  );
}

import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import { number, words } from "./format.ts";
import { Table } from "./table.tsx";
import { Text, When } from "./text.tsx";

/** A client's recent drops, refused subscriptions and last disconnect, as far as it has any. */
export function Trouble(history: views.History): JSX.Element {
  const { drops, refusedFilters = [], lastDisconnect } = history;
  return (
    <>
      <Drops drops={drops} />
      {refusedFilters.length > 0 && (
        <>
          <h3>Refused subscriptions</h3>
          <Table
            rows={refusedFilters}
            keyOf={({ filter }) => filter}
            numeric={["Last"]}
            columns={{
              Filter: ({ filter }) => <Text value={filter} />,
              Rule: ({ rule }) => <Text value={rule} />,
              Last: ({ atMs }) => <When atMs={atMs} />,
            }}
          />
        </>
      )}
      {lastDisconnect && (
        <>
          <h3>Last disconnect</h3>
          <p class="line">
            <span class="badge warn">{words(lastDisconnect.reason)}</span>{" "}
            <When atMs={lastDisconnect.atMs} />: <Text value={lastDisconnect.cause} />
          </p>
        </>
      )}
    </>
  );
}

export function Drops({ drops }: Pick<views.History, "drops">): JSX.Element | null {
  if (drops.length === 0) return null;
  return (
    <>
      <h3>Recent drops</h3>
      <Table
        rows={drops}
        keyOf={({ reason }) => reason}
        numeric={["Messages", "Last"]}
        columns={{
          Reason: ({ reason }) => <span class="badge bad">{words(reason)}</span>,
          Messages: ({ count }) => number(count),
          Last: ({ lastAtMs }) => <When atMs={lastAtMs} />,
        }}
      />
    </>
  );
}

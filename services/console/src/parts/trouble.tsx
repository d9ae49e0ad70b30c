import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import { number, words } from "./format.ts";
import { Table } from "./table.tsx";
import { Text, When } from "./text.tsx";

/** A client's recent drops and its last disconnect, as far as it has any. */
export function Trouble({ drops, lastDisconnect }: views.History): JSX.Element {
  return (
    <>
      {drops.length > 0 && (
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

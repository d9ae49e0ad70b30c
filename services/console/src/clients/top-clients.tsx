import type { Input, views } from "@dunlin/admin";
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { PAGE_ROWS } from "../api/use-pages.ts";
import { useQuery } from "../api/use-query.ts";
import { number, size } from "../parts/format.ts";
import { Empty, Loaded } from "../parts/states.tsx";
import { Table } from "../parts/table.tsx";
import type { Params } from "../shell/place.ts";
import { Choice, LIST_REFRESH_MS } from "./lists.tsx";

type Order = NonNullable<Input<"topClients">["by"]>;
type Counters = views.TopClient["counters"];

const ORDERS: Record<Order, [heading: string, figure: (counters: Counters) => string]> = {
  messages: ["Published", ({ messagesReceived }) => number(messagesReceived)],
  bytes: ["Bytes in", ({ bytesReceived }) => size(bytesReceived)],
  delivered: ["Delivered", ({ messagesSent }) => number(messagesSent)],
  drops: ["Drops", ({ drops }) => number(drops)],
  reconnects: ["Reconnects", ({ reconnects }) => number(reconnects)],
};

/** The clients that have done the most of something. */
export function TopClients({ tenant, client }: Params): JSX.Element {
  const [by, setBy] = useState<Order>("messages");
  const query = useQuery("topClients", { tenant, by, limit: PAGE_ROWS }, LIST_REFRESH_MS);
  // A client's details take the room of the other columns.
  const shown = client === undefined ? Object.values(ORDERS) : [ORDERS[by]];
  const figures = shown.map(
    ([heading, figure]) => [heading, ({ counters }: views.TopClient) => figure(counters)] as const,
  );
  return (
    <>
      <div class="toolbar">
        <label class="field">
          Ranked by
          <select value={by} onChange={({ currentTarget }) => setBy(currentTarget.value as Order)}>
            {Object.entries(ORDERS).map(([order, [heading]]) => (
              <option value={order}>{heading}</option>
            ))}
          </select>
        </label>
      </div>
      <Loaded query={query}>
        {({ items }) =>
          items.length === 0 ? (
            <Empty title="There is nothing to rank">This counter is 0 for every client.</Empty>
          ) : (
            <Table
              rows={items}
              keyOf={({ clientId }) => clientId}
              numeric={shown.map(([heading]) => heading)}
              columns={{
                Client: ({ clientId }) => <Choice clientId={clientId} chosen={client} />,
                State: ({ isConnected }) => (
                  <span class={isConnected ? "light good" : "light"}>
                    {isConnected ? "connected" : "not connected"}
                  </span>
                ),
                ...Object.fromEntries(figures),
              }}
            />
          )
        }
      </Loaded>
    </>
  );
}

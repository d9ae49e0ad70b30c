import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import { PAGE_ROWS } from "../api/use-pages.ts";
import { useQuery } from "../api/use-query.ts";
import { number, words } from "../parts/format.ts";
import { visible } from "../parts/spelling.ts";
import { Empty, Loaded } from "../parts/states.tsx";
import { Table } from "../parts/table.tsx";
import { useTenantName } from "../parts/tenant-name.ts";
import { Text, When } from "../parts/text.tsx";
import type { Params } from "../shell/place.ts";
import { LIST_REFRESH_MS } from "./lists.tsx";

/** The latest connects that were refused, and why. */
export function RefusedConnects(props: Params): JSX.Element {
  const { search, client } = props;
  // Named, since with no tenant this call would list those of every tenant.
  const tenant = useTenantName(props.tenant);
  const query = useQuery("recentRefusals", { tenant, search, limit: PAGE_ROWS }, LIST_REFRESH_MS);
  const empty = search ? (
    <p class="aside">No refused connect matches.</p>
  ) : (
    <Empty title="No connect has been refused">Each refusal appears here, with its reason.</Empty>
  );
  return (
    <Loaded query={query}>
      {({ items }) =>
        items.length === 0 ? (
          empty
        ) : (
          <>
            <Table<views.RefusedConnect>
              rows={items}
              keyOf={(refusal) => items.indexOf(refusal)}
              numeric={["Times", "Last"]}
              columns={{
                Client: ({ clientId }) => <Text value={clientId} />,
                // A client's details take the room of all but the reason.
                ...(client === undefined && {
                  User: ({ username }) => username !== undefined && <Text value={username} />,
                  Address: ({ address }) => address,
                  Edge: ({ edge, edgeName }) => <code title={edge}>{edgeName}</code>,
                }),
                Reason: ({ reason, cause }) => (
                  <p class="wraps">
                    <span class="badge bad">{words(reason)}</span> {visible(cause)}
                  </p>
                ),
                ...(client === undefined && {
                  Times: ({ count }) => number(count),
                  Last: ({ atMs }) => <When atMs={atMs} />,
                }),
              }}
            />
            {items.length === PAGE_ROWS && (
              <p class="pager muted">The latest {PAGE_ROWS}. Search to find others.</p>
            )}
          </>
        )
      }
    </Loaded>
  );
}

import type { AuditRecord } from "@dunlin/admin";
import type { JSX } from "preact";
import { useContext, useMemo } from "preact/hooks";
import { usePages } from "../api/use-pages.ts";
import { Field, Form } from "../parts/form.tsx";
import { number } from "../parts/format.ts";
import { Paged } from "../parts/paged.tsx";
import { Select } from "../parts/select.tsx";
import { Empty } from "../parts/states.tsx";
import { Table } from "../parts/table.tsx";
import { Text } from "../parts/text.tsx";
import { SignedIn } from "../shell/permissions.tsx";
import { linkWith, type Params } from "../shell/place.ts";

const REFRESH_MS = 10_000;
const HOUR_MS = 3_600_000;

const KINDS: Record<AuditRecord["kind"] | "", string> = {
  "": "All",
  change: "Changes",
  publish: "Publishes",
  read: "Reads of payloads",
  refusal: "Refusals",
};
const PERIODS = {
  "": "All that is kept",
  "1h": "1 hour ago",
  "24h": "24 hours ago",
  "168h": "7 days ago",
};

/** Swedish writes a date as ISO 8601 does. */
const dateAndTime = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "medium" });

export function AuditPage({ operator, kind, since, within }: Params): JSX.Element {
  const isHeldToTenant = useContext(SignedIn)?.tenant !== undefined;
  // Fixed when it is chosen, since another question would start the pages from the top.
  const sinceMs = useMemo(() => momentOf(since), [since]);
  const filters = { operator, kind: kind as AuditRecord["kind"], tenant: within, sinceMs };
  const pages = usePages("listAudit", { ...filters, order: "newest" }, REFRESH_MS);

  function apply({ operator, kind, since, within }: Record<string, string>): void {
    const link = linkWith({ operator: operator?.trim(), kind, since, within: within?.trim() });
    if (link === location.hash) pages.reload();
    else location.assign(link);
  }
  const empty = Object.values(filters).some((each) => each !== undefined) ? (
    <Empty title="No record matches" />
  ) : (
    <Empty title="Nothing is recorded yet">
      Changes, publishes, reads of payloads and refusals of the admin API appear here.
    </Empty>
  );
  return (
    <section class="card audit" aria-label="Records">
      <Form class="toolbar" onSubmit={apply}>
        <Field label="Operator" name="operator" placeholder="Anyone" preset={operator} />
        {!isHeldToTenant && (
          <Field label="In the tenant" name="within" placeholder="Any tenant" preset={within} />
        )}
        <Select label="Kind" name="kind" options={KINDS} preset={kind} />
        <Select label="Since" name="since" options={PERIODS} preset={since} />
        <button>Filter</button>
      </Form>
      <Paged pages={pages} empty={empty}>
        {(items) => <Records items={items} />}
      </Paged>
    </section>
  );
}

function momentOf(since = ""): number | undefined {
  if (since === "" || !Object.hasOwn(PERIODS, since)) return undefined;
  return Date.now() - parseInt(since) * HOUR_MS;
}

function Records({ items }: { items: AuditRecord[] }): JSX.Element {
  // Records that were folded, or that waited to share a write, are stored after later ones.
  const rows = items.toSorted((a, b) => b.atMs - a.atMs);
  return (
    <Table
      rows={rows}
      keyOf={(record) => items.indexOf(record)}
      columns={{
        "Local time": ({ atMs }) => (
          <time title={new Date(atMs).toISOString()}>{dateAndTime.format(atMs)}</time>
        ),
        Operator: ({ operator }) =>
          operator === undefined ? <i class="muted">no valid token</i> : <Text value={operator} />,
        From: ({ address }) => address ?? "–",
        Tenant: ({ tenant }) => (tenant === undefined ? "–" : <Text value={tenant} />),
        Kind: ({ kind }) => kind,
        Action: ({ action }) => action ?? "–",
        Outcome: ({ outcome, count }) => (
          <>
            <span class={outcome === "done" ? "badge good" : "badge bad"}>{outcome}</span>
            {count > 1 && <span class="muted"> {number(count)} times</span>}
          </>
        ),
        Details: ({ details }) => (
          <ul>
            {Object.entries(details).map(([name, value]) => (
              // Quoted, so that a client's text cannot pass for another field.
              <li>
                <Text value={`${name}=${JSON.stringify(value)}`} />
              </li>
            ))}
          </ul>
        ),
      }}
    />
  );
}

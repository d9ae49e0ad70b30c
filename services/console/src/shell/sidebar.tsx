import type { Operator, views } from "@dunlin/admin";
import type { JSX } from "preact";
import { token } from "../api/client.ts";
import { type Query, useQuery } from "../api/use-query.ts";
import { counted, visible } from "../parts/format.ts";
import { Icon } from "../parts/icon.tsx";
import { linkTo, type PageName, type Place } from "./place.ts";
import { ThemePicker } from "./theme-picker.tsx";

const TENANTS_MS = 10_000;
const TENANTS_MAX = 1000;
const DEFAULT_TENANT = "default";

export const pages: readonly { name: PageName; title: string; purpose: string }[] = [
  { name: "overview", title: "Overview", purpose: "The whole cluster, across all tenants." },
  { name: "clients", title: "Clients", purpose: "Who is connected, and who has a session." },
  { name: "topics", title: "Retained topics", purpose: "The last value kept for each topic." },
  { name: "live", title: "Live messages", purpose: "Watch a filter, and publish." },
  { name: "groups", title: "Share groups", purpose: "Work queues, with members and backlogs." },
  { name: "fan-out", title: "Fan-out", purpose: "Follow each message to every subscriber." },
];

export function Sidebar(props: { place: Place; status: Query<views.Status> }): JSX.Element {
  const { place, status } = props;
  const operator = status.data?.operator;
  function signOut(): void {
    token.forget();
    location.reload();
  }
  return (
    <aside class="sidebar">
      <div class="brand">
        <img src="icon.svg" alt="" width={28} height={28} />
        Dunlin <small>{status.data?.version}</small>
      </div>
      <nav aria-label="Pages">
        {pages.map(({ name, title }) => (
          <a href={linkTo(name)} aria-current={name === place.page ? "page" : undefined}>
            <Icon name={name} />
            {title}
          </a>
        ))}
      </nav>
      <footer>
        {status.data && operator?.tenant === undefined && <TenantPicker {...place} />}
        <ThemePicker />
        {token.get() !== null && operator && <SignedIn {...operator} />}
        {token.get() !== null && <button onClick={signOut}>Sign out</button>}
        <Health {...status} />
      </footer>
    </aside>
  );
}

function TenantPicker({ page, tenant = DEFAULT_TENANT }: Place): JSX.Element | null {
  const { data } = useQuery("listTenants", { limit: TENANTS_MAX }, TENANTS_MS);
  const names = new Set([DEFAULT_TENANT, ...(data?.items ?? []).map(({ name }) => name), tenant]);
  if (names.size === 1) return null;
  const choose = (tenant: string): void => location.assign(linkTo(page as PageName, { tenant }));
  return (
    <label class="field">
      Tenant
      <select value={tenant} onChange={({ currentTarget }) => choose(currentTarget.value)}>
        {[...names].map((name) => (
          <option value={name}>{visible(name)}</option>
        ))}
      </select>
    </label>
  );
}

function SignedIn({ name, role, tenant }: Operator): JSX.Element {
  return (
    <p class="muted">
      {name}: {role}
      {tenant !== undefined && ` of ${tenant}`}
    </p>
  );
}

function Health({ data, error }: Query<views.Status>): JSX.Element {
  if (error) return <p class="light bad">No status</p>;
  if (!data) return <p class="light">Connecting…</p>;
  const { edges, matchers, silent } = data;
  if (silent.length > 0) return <p class="light warn">{counted(silent.length, "silent member")}</p>;
  // A tenant's operator is not shown the matchers.
  if (data.operator?.tenant !== undefined)
    return <p class="light good">{counted(edges.length, "edge")}</p>;
  return (
    <p class={matchers.length > 0 ? "light good" : "light warn"}>
      {counted(edges.length, "edge")}, {counted(matchers.length, "matcher")}
    </p>
  );
}

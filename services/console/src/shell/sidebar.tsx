import type { Operator, views } from "@dunlin/admin";
import type { JSX } from "preact";
import { useContext } from "preact/hooks";
import { token } from "../api/client.ts";
import { type Query, useQuery } from "../api/use-query.ts";
import { Icon } from "../parts/icon.tsx";
import { visibleName } from "../parts/spelling.ts";
import { Health } from "./health.tsx";
import { type Page, pageGroups } from "./pages.ts";
import { refusalOf, SignedIn } from "./permissions.tsx";
import { linkTo, type PageName, type Place } from "./place.ts";
import { ThemePicker } from "./theme-picker.tsx";

const TENANTS_MS = 10_000;
const TENANTS_MAX = 1000;
const DEFAULT_TENANT = "default";

export function Sidebar(props: { place: Place; status: Query<views.Status> }): JSX.Element {
  const { place, status } = props;
  const operator = useContext(SignedIn);
  const isOffered = ({ need }: Page): boolean =>
    need === undefined || (operator !== undefined && refusalOf(operator, need) === undefined);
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
        {pageGroups.map((pages, at) => (
          <>
            {at > 0 && <hr />}
            {pages.filter(isOffered).map(({ name, title }) => (
              <a
                key={name}
                href={linkTo(name)}
                aria-current={name === place.page ? "page" : undefined}
              >
                <Icon name={name} />
                {title}
              </a>
            ))}
          </>
        ))}
      </nav>
      <footer>
        {status.data && operator?.tenant === undefined && <TenantPicker {...place} />}
        <ThemePicker />
        {token.get() !== null && operator && <Who {...operator} />}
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
          <option value={name}>{visibleName(name)}</option>
        ))}
      </select>
    </label>
  );
}

function Who({ name, role, tenant }: Operator): JSX.Element {
  return (
    <p class="muted">
      {name}: {role}
      {tenant !== undefined && ` of ${tenant}`}
    </p>
  );
}

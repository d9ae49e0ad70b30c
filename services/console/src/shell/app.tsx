import type { Operator } from "@dunlin/admin";
import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { useQuery } from "../api/use-query.ts";
import { AuditPage } from "../audit/audit-page.tsx";
import { ClientsPage } from "../clients/clients-page.tsx";
import { ConnectorsPage } from "../connectors/connectors-page.tsx";
import { FanOutPage } from "../fan-out/fan-out-page.tsx";
import { GroupsPage } from "../groups/groups-page.tsx";
import { useHistory } from "../overview/history.ts";
import { OverviewPage } from "../overview/overview-page.tsx";
import { KnownMembers } from "../parts/member.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { BansPage } from "../registry/bans-page.tsx";
import { DevicesPage } from "../registry/devices-page.tsx";
import { StorePage } from "../store/store-page.tsx";
import { LivePage } from "../topics/live-page.tsx";
import { RetainedPage } from "../topics/retained-page.tsx";
import { Guarded } from "./guarded.tsx";
import { Doubt } from "./health.tsx";
import { pageGroups } from "./pages.ts";
import { SignedIn } from "./permissions.tsx";
import { type PageName, usePlace } from "./place.ts";
import { Sidebar } from "./sidebar.tsx";
import { SignIn } from "./sign-in.tsx";

const STATUS_MS = 2000;
/** These say for themselves what is wrong with the status. */
const SHOW_STATUS: readonly PageName[] = ["overview", "store"];

export function App(): JSX.Element {
  const place = usePlace();
  // Asked on every page, so that the charts have a past when the operator comes back to them.
  const status = useQuery("status", {}, STATUS_MS);
  const history = useHistory(status);
  // Kept through an outage, so that the buttons and open dialogs stay.
  const operator = useRef<Operator>(undefined);
  operator.current = status.data?.operator ?? operator.current;
  const main = useRef<HTMLElement>(null);
  const page = pageGroups.flat().find(({ name }) => name === place.page);
  const title = page?.title ?? "Not found";
  useEffect(() => void (document.title = `${title} · Dunlin`), [title]);

  if (status.error?.status === 401) return <SignIn error={status.error} retry={status.reload} />;

  const ownTenant = operator.current?.tenant;
  const views: Record<PageName, JSX.Element> = {
    overview: <OverviewPage status={status} history={history} />,
    clients: <ClientsPage {...place} />,
    topics: <RetainedPage {...place} />,
    live: <LivePage {...place} />,
    groups: <GroupsPage {...place} />,
    "fan-out": <FanOutPage {...place} />,
    store: <Loaded query={status}>{(data) => <StorePage {...data} />}</Loaded>,
    connectors: <ConnectorsPage {...place} processes={status.data?.connectorProcesses} />,
    devices: <DevicesPage {...place} isRegistryOff={status.data?.hasDeviceRegistry === false} />,
    bans: <BansPage />,
    audit: <AuditPage {...place} />,
  };
  return (
    <SignedIn.Provider value={operator.current}>
      <KnownMembers.Provider value={status.data}>
        <div class="shell">
          <button class="skip" onClick={() => main.current?.focus()}>
            Skip to the page
          </button>
          <Sidebar place={place} status={status} />
          <main ref={main} tabIndex={-1}>
            <header>
              <h1>{title}</h1>
              <p>{(ownTenant && page?.purposeWithin?.(ownTenant)) || page?.purpose}</p>
            </header>
            <div class="stack" key={`${place.page} ${place.tenant}`}>
              {page && !SHOW_STATUS.includes(page.name) && <Doubt {...status} />}
              {page ? (
                <Guarded need={page.need} status={status}>
                  {views[page.name]}
                </Guarded>
              ) : (
                <Empty title="There is no such page" />
              )}
            </div>
          </main>
        </div>
      </KnownMembers.Provider>
    </SignedIn.Provider>
  );
}

import type { Operator } from "@dunlin/admin";
import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { useQuery } from "../api/use-query.ts";
import { ClientsPage } from "../clients/clients-page.tsx";
import { FanOutPage } from "../fan-out/fan-out-page.tsx";
import { GroupsPage } from "../groups/groups-page.tsx";
import { useHistory } from "../overview/history.ts";
import { OverviewPage } from "../overview/overview-page.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { LivePage } from "../topics/live-page.tsx";
import { RetainedPage } from "../topics/retained-page.tsx";
import { SignedIn } from "./permissions.tsx";
import { type PageName, usePlace } from "./place.ts";
import { pages, Sidebar } from "./sidebar.tsx";
import { SignIn } from "./sign-in.tsx";

const STATUS_MS = 2000;

export function App(): JSX.Element {
  const place = usePlace();
  // Asked on every page, so that the charts have a past when the operator comes back to them.
  const status = useQuery("status", {}, STATUS_MS);
  const history = useHistory(status.data);
  // Kept through an outage, so that the buttons and open dialogs stay.
  const operator = useRef<Operator>(undefined);
  operator.current = status.data?.operator ?? operator.current;
  const main = useRef<HTMLElement>(null);
  const page = pages.find(({ name }) => name === place.page);
  const title = page?.title ?? "Not found";
  useEffect(() => void (document.title = `${title} · Dunlin`), [title]);

  if (status.error?.status === 401) return <SignIn error={status.error} retry={status.reload} />;

  const ownTenant = status.data?.operator?.tenant;
  const isNarrowed = page?.name === "overview" && ownTenant !== undefined;
  const views: Record<PageName, JSX.Element> = {
    overview: (
      <Loaded query={status}>{(data) => <OverviewPage status={data} history={history} />}</Loaded>
    ),
    clients: <ClientsPage {...place} />,
    topics: <RetainedPage {...place} />,
    live: <LivePage {...place} />,
    groups: <GroupsPage {...place} />,
    "fan-out": <FanOutPage {...place} />,
  };
  return (
    <div class="shell">
      <button class="skip" onClick={() => main.current?.focus()}>
        Skip to the page
      </button>
      <Sidebar place={place} status={status} />
      <main ref={main} tabIndex={-1}>
        <header>
          <h1>{title}</h1>
          <p>{isNarrowed ? `The tenant ${ownTenant}, on every edge.` : page?.purpose}</p>
        </header>
        <div class="stack" key={`${place.page} ${place.tenant}`}>
          <SignedIn.Provider value={operator.current}>
            {page ? views[page.name] : <Empty title="There is no such page" />}
          </SignedIn.Provider>
        </div>
      </main>
    </div>
  );
}

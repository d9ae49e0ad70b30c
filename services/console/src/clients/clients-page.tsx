import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { Field, Form } from "../parts/form.tsx";
import { fromVisible } from "../parts/spelling.ts";
import { Text } from "../parts/text.tsx";
import { linkWith, type Params } from "../shell/place.ts";
import { ClientDetail } from "./client-detail.tsx";
import { Connected, Offline } from "./lists.tsx";
import { RefusedConnects } from "./refused-connects.tsx";
import { TopClients } from "./top-clients.tsx";

/** Each search reads through every client, so it waits for a pause in the typing. */
const TYPING_MS = 250;

const LISTS = [
  { show: undefined, title: "Connected", List: Connected },
  { show: "offline", title: "Offline", List: Offline },
  { show: "top", title: "Top", List: TopClients },
  { show: "refused", title: "Refused", List: RefusedConnects },
] as const;

export function ClientsPage({ tenant, client, show, ...params }: Params): JSX.Element {
  const timer = useRef<number>(undefined);
  function find(text = ""): void {
    clearTimeout(timer.current);
    location.replace(linkWith({ search: text.trim() || undefined }));
  }
  function findSoon(text: string): void {
    clearTimeout(timer.current);
    timer.current = window.setTimeout(() => find(fromVisible(text)), TYPING_MS);
  }
  useEffect(() => () => clearTimeout(timer.current), []);

  const search = params.search?.trim() || undefined;
  const { List } = LISTS.find((list) => list.show === show) ?? LISTS[0];
  return (
    <div class={client === undefined ? undefined : "split"}>
      <section class="card" aria-label="Clients">
        <Form class="toolbar" onSubmit={(fields) => find(fields.search)}>
          <Field
            label="Search"
            name="search"
            placeholder="Part of a client id"
            preset={search}
            onInput={({ currentTarget }) => findSoon(currentTarget.value)}
          />
          <div class="tabs">
            {LISTS.map((list) => (
              <a
                href={linkWith({ show: list.show, search: undefined })}
                aria-current={search === undefined && list.List === List}
              >
                {list.title}
              </a>
            ))}
          </div>
        </Form>
        {search === undefined ? (
          <List {...{ tenant, client }} />
        ) : (
          <Found {...{ tenant, client, search }} />
        )}
      </section>
      {client !== undefined && <ClientDetail key={client} tenant={tenant} clientId={client} />}
    </div>
  );
}

/** Whoever looks for a client does not know which list it is in, so a search covers them all. */
function Found(params: Params & { search: string }): JSX.Element {
  return (
    <div class="found">
      <section aria-label="Connected">
        <h3>Connected</h3>
        <Connected {...params} />
      </section>
      <section aria-label="Offline">
        <h3>Offline</h3>
        <Offline {...params} />
      </section>
      <section aria-label="Refused">
        <h3>Refused</h3>
        <RefusedConnects {...params} />
      </section>
      <p class="pager muted">
        <span>
          A client that left with no session is in no list.{" "}
          <a href={linkWith({ client: params.search })}>
            Look up <Text value={params.search} /> as a whole id
          </a>
        </span>
      </p>
    </div>
  );
}

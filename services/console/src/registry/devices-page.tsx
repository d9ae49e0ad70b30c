import type { DeviceView } from "@dunlin/admin";
import type { JSX } from "preact";
import { usePages } from "../api/use-pages.ts";
import { Field, Form } from "../parts/form.tsx";
import { counted } from "../parts/format.ts";
import { Paged } from "../parts/paged.tsx";
import { Empty } from "../parts/states.tsx";
import { Table } from "../parts/table.tsx";
import { Text } from "../parts/text.tsx";
import { linkWith, type Params } from "../shell/place.ts";
import { DeviceDetail, DeviceState } from "./device-detail.tsx";

const REFRESH_MS = 5000;

interface Props extends Params {
  readonly isRegistryOff: boolean;
}

export function DevicesPage({ tenant, search, device, isRegistryOff }: Props): JSX.Element {
  // A search may read through tens of thousands of devices, so it is made once, and on Enter.
  const pages = usePages("listDevices", { tenant, search }, search ? undefined : REFRESH_MS);
  function find(fields: Record<string, string>): void {
    const text = fields.search?.trim() || undefined;
    if (text === search) pages.reload();
    else location.assign(linkWith({ search: text }));
  }
  const empty = search ? (
    <Empty title="No device matches" />
  ) : (
    <Empty title="No device is registered">
      Add one with <code>dunlin devices add</code>, or many with <code>dunlin devices import</code>.
    </Empty>
  );
  return (
    <>
      {isRegistryOff && (
        <p class="notice warn" role="alert">
          The registry is off, so devices have no effect and cannot be changed. Start the edges with{" "}
          <code>--device-registry</code>.
        </p>
      )}
      <div class={device === undefined ? undefined : "split"}>
        <section class="card" aria-label="Devices">
          <Form class="toolbar" onSubmit={find}>
            <Field label="Search" name="search" placeholder="Part of a name" preset={search} />
            <button>Find</button>
          </Form>
          <Paged pages={pages} empty={empty}>
            {(items) => <List items={items} chosen={device} />}
          </Paged>
        </section>
        {device !== undefined && (
          <DeviceDetail
            key={device}
            tenant={tenant}
            name={device}
            isReadOnly={isRegistryOff}
            onChange={pages.reload}
          />
        )}
      </div>
    </>
  );
}

function List({ items, chosen }: { items: DeviceView[]; chosen?: string }): JSX.Element {
  return (
    <Table<DeviceView>
      rows={items}
      keyOf={({ name }) => name}
      columns={{
        Device: ({ name }) => (
          <a href={linkWith({ device: name })} aria-current={name === chosen}>
            <Text value={name} />
          </a>
        ),
        State: (device) => <DeviceState {...device} />,
        // The details take the room of these.
        ...(chosen === undefined && {
          Type: ({ type }) => (type ? <Text value={type} /> : "–"),
          Credentials: credentialsOf,
          Policies: ({ policies }) =>
            policies.length > 0 ? <Text value={policies.join(", ")} /> : "–",
        }),
      }}
    />
  );
}

function credentialsOf({ certificates, passwordIds }: DeviceView): string {
  const counts = Object.entries({ certificate: certificates.length, password: passwordIds.length });
  const held = counts.filter(([, count]) => count > 0);
  return held.map(([noun, count]) => counted(count, noun)).join(", ") || "None";
}

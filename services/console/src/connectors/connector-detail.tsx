import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import type { Query } from "../api/use-query.ts";
import { backlog, number } from "../parts/format.ts";
import { Card, Facts } from "../parts/layout.tsx";
import { Member } from "../parts/member.tsx";
import { Text, When } from "../parts/text.tsx";
import { useFocus } from "../parts/use-focus.ts";
import { linkWith } from "../shell/place.ts";
import { SetAside } from "./set-aside.tsx";
import { State, STATES } from "./state.tsx";

interface Props {
  readonly name: string;
  /** The API has no call for one connector, so its facts come from the page of the list. */
  readonly list: Query<views.Page<views.Connector>>;
  /** The id of the set-aside message that is chosen. */
  readonly message: string | undefined;
}

export function ConnectorDetail({ name, list, message }: Props): JSX.Element {
  const panel = useFocus();
  const connector = list.data?.items.find((each) => each.name === name);
  const close = (
    <a class="button" href={linkWith({ connector: undefined, message: undefined })}>
      Close
    </a>
  );
  return (
    <div class="stack" ref={panel} tabIndex={-1}>
      {connector && (
        <Card title={<Text value={name} />} actions={close}>
          <div class="loaded connector" aria-busy={list.error !== undefined}>
            <Summary {...connector} />
          </div>
        </Card>
      )}
      <SetAside connector={name} chosen={message} onChange={list.reload} />
    </div>
  );
}

function Summary(connector: views.Connector): JSX.Element {
  const { state, address, out, process, counts, deletedAtMs } = connector;
  const { tone, meaning } = STATES[state];
  return (
    <>
      {meaning && (
        <p class={`notice ${tone}`}>
          {meaning}{" "}
          {deletedAtMs === undefined ? (
            out.length > 0 && "Messages collect in its backlog."
          ) : (
            <>
              It will be deleted, with its messages, <When atMs={deletedAtMs} />.
            </>
          )}
        </p>
      )}
      <Facts
        facts={{
          State: <State {...connector} />,
          Address: <Text value={address} />,
          Process: process === undefined ? "None" : <Member id={process} />,
          Out: <Filters filters={out} />,
          In: <Filters filters={connector.in} />,
          Backlog: backlog(connector.backlog),
          "Set aside": backlog(connector.setAside),
          ...(counts && {
            Sent: number(counts.sent),
            Expired: number(counts.expired),
            ...(connector.in.length > 0 && {
              Received: number(counts.received),
              "Received but discarded": number(counts.discarded),
            }),
          }),
        }}
      />
      {counts && <p class="aside">The counts began when its process first ran it.</p>}
    </>
  );
}

function Filters({ filters }: { filters: readonly string[] }): JSX.Element {
  if (filters.length === 0) return <>None</>;
  return (
    <ul>
      {filters.map((filter) => (
        <li>
          <Text value={filter} />
        </li>
      ))}
    </ul>
  );
}

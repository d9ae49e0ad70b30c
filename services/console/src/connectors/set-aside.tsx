import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { call } from "../api/client.ts";
import { useAction } from "../api/use-action.ts";
import { usePages } from "../api/use-pages.ts";
import { Confirm } from "../parts/confirm.tsx";
import { counted } from "../parts/format.ts";
import { Card, Facts } from "../parts/layout.tsx";
import { MessageDetail } from "../parts/message.tsx";
import { Outcome } from "../parts/outcome.tsx";
import { Paged } from "../parts/paged.tsx";
import { Empty, Problem } from "../parts/states.tsx";
import { Table } from "../parts/table.tsx";
import { Text, When } from "../parts/text.tsx";
import { useFocus } from "../parts/use-focus.ts";
import { May } from "../shell/permissions.tsx";
import { linkWith } from "../shell/place.ts";

const REFRESH_MS = 2000;
/** Each row of a page brings its payload, so this is less than for one retained message. */
const PAYLOAD_BYTES = 4096;

interface Props {
  readonly connector: string;
  readonly chosen: string | undefined;
  readonly onChange: () => void;
}

/** The messages that a connector's far side has refused. */
export function SetAside({ connector, chosen, onChange }: Props): JSX.Element {
  const pages = usePages("listSetAside", { connector, payloadBytes: PAYLOAD_BYTES }, REFRESH_MS);
  const [retrying, run] = useAction<void>();
  const [outcome, setOutcome] = useState<string>();

  async function settle(name: "retrySetAside" | "discardSetAside", id?: string): Promise<void> {
    retrying.reset();
    setOutcome(undefined);
    const { messages } = await call(name, { connector, id }).finally(() => {
      // Also after a failure, which may have taken some of them.
      pages.reload();
      onChange();
    });
    const count = counted(messages, "message");
    setOutcome(name === "retrySetAside" ? `Moved ${count} to the backlog.` : `Discarded ${count}.`);
    location.replace(linkWith({ message: undefined }));
  }
  const actionsOn = (id?: string): JSX.Element => (
    <>
      <May call="retrySetAside">
        <button
          aria-disabled={retrying.isPending}
          onClick={({ detail }) => detail > 1 || run(() => settle("retrySetAside", id))}
        >
          {id === undefined ? "Retry all" : "Retry"}
        </button>
      </May>
      <May call="discardSetAside">
        <Confirm
          verb={id === undefined ? "Discard all" : "Discard"}
          name={id ?? connector}
          act={() => settle("discardSetAside", id)}
        >
          {id === undefined ? "Every message that this connector has set aside" : "This message"} is
          lost for good, and counted as dropped.
        </Confirm>
      </May>
    </>
  );

  if (pages.error?.status === 404) {
    return (
      <div class="card">
        <Empty title="There is no such connector" />
      </div>
    );
  }
  const items = pages.data?.items ?? [];
  const message = items.find(({ id }) => id === chosen);
  const empty = (
    <Empty title="Nothing is set aside">
      A message that the far side will never take is kept here.
    </Empty>
  );
  return (
    <div class={message && "split"}>
      <Card title="Set aside" actions={items.length > 0 && actionsOn()}>
        {retrying.error && <Problem>{retrying.error.message}</Problem>}
        {outcome && <Outcome>{outcome}</Outcome>}
        <Paged pages={pages} empty={empty}>
          {(items) => <List items={items} chosen={message?.id} />}
        </Paged>
      </Card>
      {message && <Chosen key={message.id} message={message} actions={actionsOn(message.id)} />}
    </div>
  );
}

function List(props: { items: views.SetAsideMessage[]; chosen?: string }): JSX.Element {
  const { items, chosen } = props;
  return (
    <Table<views.SetAsideMessage>
      rows={items}
      keyOf={({ id, refusedAtMs }) => `${id} ${refusedAtMs}`}
      numeric={["Refused"]}
      columns={{
        Topic: ({ id, topic }) => (
          <a href={linkWith({ message: id })} aria-current={id === chosen}>
            <Text value={topic} />
          </a>
        ),
        // The details take the room of these.
        ...(chosen === undefined && {
          Publisher: ({ clientId }) => (clientId ? <Text value={clientId} /> : "–"),
          Reason: ({ reason }) => <Text value={reason} />,
        }),
        Refused: ({ refusedAtMs }) => <When atMs={refusedAtMs} />,
      }}
    />
  );
}

function Chosen(props: { message: views.SetAsideMessage; actions: JSX.Element }): JSX.Element {
  const { message, actions } = props;
  const { id, topic, tenant, clientId, user, publishedAtMs, reason } = message;
  const panel = useFocus();
  const buttons = (
    <>
      {actions}
      <a class="button" href={linkWith({ message: undefined })}>
        Back
      </a>
    </>
  );
  return (
    <div class="detail" ref={panel} tabIndex={-1}>
      <Card title={<Text value={topic} />} actions={buttons}>
        <p class="notice warn">
          <Text value={reason} />
        </p>
        <Facts
          facts={{
            Id: <Text value={id} />,
            Tenant: tenant,
            Publisher: clientId ? <Text value={clientId} /> : undefined,
            User: user && <Text value={user} />,
            Published: <When atMs={publishedAtMs} />,
          }}
        />
        <MessageDetail message={message} />
      </Card>
    </div>
  );
}

import type { JSX } from "preact";
import { call } from "../api/client.ts";
import { usePages } from "../api/use-pages.ts";
import { useQuery } from "../api/use-query.ts";
import { Confirm } from "../parts/confirm.tsx";
import { Field, Form } from "../parts/form.tsx";
import { Card } from "../parts/layout.tsx";
import {
  MessageDetail,
  PAYLOAD_BYTES_SHOWN,
  Preview,
  PREVIEW_CHARACTERS,
} from "../parts/message.tsx";
import { Paged } from "../parts/paged.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { Table } from "../parts/table.tsx";
import { useTenantName } from "../parts/tenant-name.ts";
import { Text } from "../parts/text.tsx";
import { May } from "../shell/permissions.tsx";
import { linkTo, linkWith, type Params } from "../shell/place.ts";
import { TopicTree } from "./topic-tree.tsx";

const MESSAGE_REFRESH_MS = 2000;
const LIST_REFRESH_MS = 5000;

export function RetainedPage(params: Params): JSX.Element {
  const { tenant, topic, filter } = params;
  return (
    <div class="split">
      <section class="card" aria-label="Topics">
        <Form class="toolbar" onSubmit={({ filter }) => location.assign(linkWith({ filter }))}>
          <Field label="Filter" name="filter" placeholder="plant/+/status" preset={filter} />
          <button>Find</button>
          {filter !== undefined && (
            <a class="button" href={linkWith({ filter: undefined })}>
              Show the tree
            </a>
          )}
        </Form>
        {filter === undefined ? <TopicTree {...params} /> : <Matches {...params} />}
      </section>
      <div class="detail">
        {topic ? (
          <Retained key={topic} tenant={tenant} topic={topic} />
        ) : (
          <div class="card">
            <Empty title="No topic is chosen">Choose one to see its retained message.</Empty>
          </div>
        )}
      </div>
    </div>
  );
}

function Matches({ tenant, filter, topic: chosen }: Params): JSX.Element {
  const input = { tenant, filter, payloadBytes: PREVIEW_CHARACTERS };
  const pages = usePages("listRetained", input, LIST_REFRESH_MS);
  const empty = (
    <Empty title="No retained topic matches">
      <code>+</code> stands for one level, and <code>#</code> for all that follow.
    </Empty>
  );
  return (
    <Paged pages={pages} empty={empty}>
      {(items) => (
        <Table
          rows={items}
          keyOf={({ topic }) => topic}
          columns={{
            Topic: ({ topic }) => (
              <a href={linkWith({ topic })} aria-current={topic === chosen}>
                <Text value={topic} />
              </a>
            ),
            Payload: (message) => <Preview {...message} />,
          }}
        />
      )}
    </Paged>
  );
}

function Retained({ tenant, topic }: { tenant?: string; topic: string }): JSX.Element {
  const input = { tenant, topic, payloadBytes: PAYLOAD_BYTES_SHOWN };
  const query = useQuery("getRetained", input, MESSAGE_REFRESH_MS);
  const clear = (): Promise<void> => call("deleteRetained", { tenant, topic }).then(query.reload);
  const tenantName = useTenantName(tenant);
  const filter = query.data ? topic : `${topic}/#`;
  const actions = (
    <>
      <a class="button" href={linkTo("live", { filter, topic })}>
        Watch
      </a>
      <a class="button" href={linkTo("fan-out", { filter })}>
        Trace
      </a>
      <May call="deleteRetained">
        <Confirm
          verb="Clear"
          name={topic}
          tenant={tenantName}
          isOffered={query.data !== undefined}
          act={clear}
        >
          The retained message is deleted, and subscribers get an empty message.
        </Confirm>
      </May>
    </>
  );
  const missing = (
    <Empty title="Nothing is retained on this topic itself">
      <a href={linkWith({ filter })}>List the messages under it</a>
    </Empty>
  );
  return (
    <Card title={<Text value={topic} />} actions={actions}>
      <Loaded query={query} missing={missing}>
        {(message) => <MessageDetail message={message} />}
      </Loaded>
    </Card>
  );
}

import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import { counted, number, size } from "../parts/format.ts";
import { Card, Facts } from "../parts/layout.tsx";
import { Member } from "../parts/member.tsx";
import { Empty } from "../parts/states.tsx";
import { Table } from "../parts/table.tsx";
import { Text } from "../parts/text.tsx";
import { LargestBacklogs, LargestTenants } from "./largest.tsx";
import { Meter } from "./meter.tsx";
import { STATES, troublesOf } from "./partition-states.ts";

export function StorePage(status: views.Status): JSX.Element {
  const { store, partitions = [], matchers, silent } = status;
  const hasMatcher = matchers.length > 0 || silent.some(({ role }) => role === "matcher");
  return (
    <div class="stack">
      {!hasMatcher && (
        <p class="notice bad" role="alert">
          <b>No matcher is running.</b> Nothing can be stored or read until one starts.
        </p>
      )}
      {troublesOf(partitions).map(({ state, count, tone, effect }) => (
        <p class={`notice ${tone}`} role="alert" key={state}>
          <b>
            {count} of {counted(partitions.length, "partition")} {count === 1 ? "is" : "are"}{" "}
            {state}.
          </b>{" "}
          {effect}
        </p>
      ))}
      <Card title="Room">
        {store ? (
          <Room {...store} />
        ) : (
          <Empty title="The figures are not known">
            They are sums over all partitions, and some partition is not answering.
          </Empty>
        )}
      </Card>
      <Partitions partitions={partitions} />
      {store && <LargestBacklogs {...store} />}
      {store && <LargestTenants {...store} />}
    </div>
  );
}

function Room(store: views.Store): JSX.Element {
  const { bytes, bytesMax, fullness, inboxBytes, retainedBytes, recordBytes } = store;
  const hasLimit = bytesMax !== undefined || fullness > 0;
  return (
    <>
      <Facts
        facts={{
          Used: hasLimit ? <Meter label="Used" share={fullness} /> : undefined,
          "On disk": size(bytes),
          Limit: bytesMax === undefined ? "None is known" : size(bytesMax),
          "Waiting messages": size(inboxBytes),
          "Retained messages": size(retainedBytes),
          "Sessions and names": size(recordBytes),
        }}
      />
      {hasLimit && (
        <p class="aside">
          Cleaning needs a part of the limit, so the store is full before the disk holds that much.
        </p>
      )}
    </>
  );
}

function Partitions({ partitions }: { partitions: views.Partition[] }): JSX.Element {
  const ranks = Object.keys(STATES);
  return (
    <Card title="Partitions">
      <Table
        rows={partitions.toSorted((a, b) => ranks.indexOf(a.state) - ranks.indexOf(b.state))}
        keyOf={(each) => each.number}
        numeric={["Sessions", "Waiting", "Retained topics", "Journal"]}
        columns={{
          Partition: (each) => each.number,
          State: ({ state }) => <span class={`light ${STATES[state].tone}`}>{state}</span>,
          ...(partitions.some(({ cause }) => cause) && {
            Cause: ({ cause }: views.Partition) => cause && <Text value={cause} />,
          }),
          Owner: ({ owner, heir }) => (
            <>
              {owner === undefined ? "None" : <Member id={owner} />}
              {heir !== undefined && (
                <span class="muted">
                  , moving to <Member id={heir} />
                </span>
              )}
            </>
          ),
          Sessions: ({ holds }) => (holds ? number(holds.sessions) : "–"),
          Waiting: ({ holds }) => (holds ? size(holds.inboxBytes) : "–"),
          "Retained topics": ({ holds }) => (holds ? number(holds.retainedTopics) : "–"),
          Journal: ({ holds }) => (holds ? size(holds.journalBytes) : "–"),
        }}
      />
    </Card>
  );
}

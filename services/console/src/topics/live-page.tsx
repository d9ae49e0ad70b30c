import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { useStream } from "../api/use-stream.ts";
import { Field, Form } from "../parts/form.tsx";
import { number, size, timeOfDay } from "../parts/format.ts";
import { Card } from "../parts/layout.tsx";
import { MessageDetail, Preview } from "../parts/message.tsx";
import { Empty, LeftOut, StreamControls, StreamProblem } from "../parts/states.tsx";
import { Table } from "../parts/table.tsx";
import { Text } from "../parts/text.tsx";
import { May } from "../shell/permissions.tsx";
import { linkWith, type Params } from "../shell/place.ts";
import { PublishForm } from "./publish-form.tsx";

const ROWS_MAX = 100;
const PAYLOAD_BYTES = 4096;

interface Arrival {
  readonly serial: number;
  readonly atMs: number;
  readonly message: views.Message;
}

/** The latest arrivals, newest first, and how many more came while the list was paused. */
interface Seen {
  readonly arrivals: readonly Arrival[];
  readonly pausedCount: number;
}

const NOTHING_SEEN: Seen = { arrivals: [], pausedCount: 0 };

export function LivePage({ tenant, filter, topic }: Params): JSX.Element {
  const [chosen, setChosen] = useState<Arrival>();
  return (
    <div class="split wide-first">
      <div class="stack">
        <Form class="card toolbar" onSubmit={({ filter }) => location.assign(linkWith({ filter }))}>
          <Field label="Filter" name="filter" placeholder="plant/#" preset={filter} required />
          <button class="primary">Watch</button>
        </Form>
        {filter === undefined ? (
          <div class="card">
            <Empty title="Nothing is being watched">
              Give a filter, or <a href={linkWith({ filter: "#" })}>watch every topic</a>.
            </Empty>
          </div>
        ) : (
          <Watch key={filter} {...{ tenant, filter, chosen, setChosen }} />
        )}
      </div>
      <div class="detail stack">
        {chosen && (
          <Card
            title={<Text value={chosen.message.topic} />}
            actions={<button onClick={() => setChosen(undefined)}>Close</button>}
          >
            <MessageDetail message={chosen.message} />
          </Card>
        )}
        <May key="publish" call="publish">
          <PublishForm tenant={tenant} topic={topic} />
        </May>
      </div>
    </div>
  );
}

interface WatchProps {
  readonly tenant: string | undefined;
  readonly filter: string;
  readonly chosen: Arrival | undefined;
  readonly setChosen: (arrival: Arrival) => void;
}

function Watch({ tenant, filter, chosen, setChosen }: WatchProps): JSX.Element {
  const [isPaused, setPaused] = useState(false);
  const input = { tenant, filter, payloadBytes: PAYLOAD_BYTES };
  const [{ arrivals, pausedCount }, status] = useStream(
    "watch",
    input,
    NOTHING_SEEN,
    (seen, event) => {
      if (event.type !== "message") return seen;
      if (isPaused) return { ...seen, pausedCount: seen.pausedCount + 1 };
      const serial = (seen.arrivals[0]?.serial ?? 0) + 1;
      return { ...seen, arrivals: [{ ...event, serial }, ...seen.arrivals.slice(0, ROWS_MAX - 1)] };
    },
  );
  const count = arrivals[0]?.serial ?? 0;
  const actions = (
    <>
      {count > ROWS_MAX && (
        <span class="muted">
          The last {ROWS_MAX} of {number(count)}
        </span>
      )}
      <StreamControls status={status} isPaused={isPaused} setPaused={setPaused} />
    </>
  );
  return (
    <Card title="Messages" actions={actions}>
      <StreamProblem {...status} />
      <LeftOut status={status} pausedCount={pausedCount} />
      {arrivals.length === 0 ? (
        !status.error && (
          <Empty title="Waiting for a message">Only what is published from now is shown.</Empty>
        )
      ) : (
        <div class="feed" onFocusIn={() => setPaused(true)}>
          <Table
            rows={arrivals}
            keyOf={({ serial }) => serial}
            numeric={["QoS", "Size"]}
            columns={{
              Time: ({ atMs }) => <span class="muted">{timeOfDay(atMs)}</span>,
              Topic: (arrival) => (
                <>
                  <button
                    class="link"
                    aria-current={arrival === chosen}
                    onFocus={() => setChosen(arrival)}
                    onClick={() => setChosen(arrival)}
                  >
                    <Text value={arrival.message.topic} />
                  </button>{" "}
                  {arrival.message.retain && <span class="badge">retained</span>}
                </>
              ),
              Payload: ({ message }) => <Preview {...message} />,
              QoS: ({ message }) => message.qos,
              Size: ({ message }) => size(message.payloadBytes),
            }}
          />
        </div>
      )}
    </Card>
  );
}

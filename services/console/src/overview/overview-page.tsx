import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import type { Query } from "../api/use-query.ts";
import { compact, number, words } from "../parts/format.ts";
import { Loaded } from "../parts/states.tsx";
import { Text, When } from "../parts/text.tsx";
import { Chart, type Line, WARM_COLOURS } from "./chart.tsx";
import type { Rates, Sample } from "./history.ts";
import { Edges, Matchers, type MembersProps } from "./members.tsx";

interface Props {
  readonly status: Query<views.Status>;
  readonly history: readonly Sample[];
}

export function OverviewPage({ status: query, history }: Props): JSX.Element {
  const isLost = query.error !== undefined;
  return (
    <Loaded query={query}>
      {(status) => (
        <div class="stack">
          <Alerts {...status} />
          <Totals {...status} />
          <Charts status={status} history={history} />
          <Edges {...{ status, history, isLost }} />
          {status.operator?.tenant === undefined && <Matchers {...{ status, history, isLost }} />}
        </div>
      )}
    </Loaded>
  );
}

function Alerts({ silent, edges }: views.Status): JSX.Element {
  return (
    <>
      {silent.map(({ id, name, role }) => (
        <p class="notice bad" role="alert" key={id}>
          The {role} <code title={id}>{name}</code> is not answering
          {role === "edge" && ", so the charts leave it out"}.
        </p>
      ))}
      {edges.flatMap(({ id, name, failedReloads = [] }) =>
        failedReloads.map(({ setting, cause, sinceMs }) => (
          <p class="notice warn" role="alert" key={`${id} ${setting}`}>
            The edge <code title={id}>{name}</code> failed to reload <code>{setting}</code>{" "}
            <When atMs={sinceMs} />, and keeps the last good version. <Text value={cause} />
          </p>
        )),
      )}
    </>
  );
}

function Totals({ totals: { figures }, matchers }: views.Status): JSX.Element {
  const totals = {
    Connections: figures.connections,
    Subscriptions: figures.subscriptions,
    // Each matcher counts those of the whole cluster.
    "Retained topics": matchers[0]?.retainedTopics,
    "Total received": figures.messagesReceived,
    "Total sent": figures.messagesSent,
    "Total dropped": figures.messagesDropped,
  };
  return (
    <dl class="totals">
      {Object.entries(totals).map(([name, value]) => (
        <div class="card">
          <dt>{name}</dt>
          <dd>{value === undefined ? "–" : value < 1e7 ? number(value) : compact(value)}</dd>
        </div>
      ))}
    </dl>
  );
}

function Charts({ status, history }: Omit<MembersProps, "isLost">): JSX.Element {
  const inAndOut = (received: keyof Rates, sent: keyof Rates): Line[] => [
    { label: "in", valueOf: ({ rates }) => rates?.[received] },
    { label: "out", valueOf: ({ rates }) => rates?.[sent] },
  ];
  const reasons = new Set([
    ...status.totals.drops.map(({ reason }) => reason),
    // These outlast a restart of the whole cluster.
    ...history.flatMap(({ dropRates }) => [...(dropRates?.keys() ?? [])]),
  ]);
  const drops = (reasons.size > 0 ? [...reasons].sort() : ["any_reason"]).map((reason): Line => ({
    label: words(reason),
    valueOf: ({ dropRates }) => dropRates && (dropRates.get(reason) ?? 0),
  }));
  return (
    <div class="charts">
      <Chart
        title="Messages a second"
        samples={history}
        lines={inAndOut("messagesReceived", "messagesSent")}
      />
      <Chart
        title="Connections"
        samples={history}
        lines={[{ label: "open", valueOf: ({ connections }) => connections }]}
      />
      <Chart
        title="Bytes a second"
        samples={history}
        lines={inAndOut("bytesReceived", "bytesSent")}
      />
      {status.operator?.tenant === undefined && (
        <Chart title="Drops a second" samples={history} lines={drops} colours={WARM_COLOURS} />
      )}
    </div>
  );
}

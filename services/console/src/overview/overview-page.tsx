import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import { compact, duration, number, size, words } from "../parts/format.ts";
import { Card } from "../parts/layout.tsx";
import { Empty } from "../parts/states.tsx";
import { Table } from "../parts/table.tsx";
import { Text, When } from "../parts/text.tsx";
import { Chart, type Line, WARM_COLOURS } from "./chart.tsx";
import { type Rates, type Sample, sum } from "./history.ts";

interface Props {
  readonly status: views.Status;
  readonly history: readonly Sample[];
}

export function OverviewPage({ status, history }: Props): JSX.Element {
  return (
    <div class="stack">
      {status.silent.map(({ id, role }) => (
        <p class="notice warn" role="alert" key={id}>
          The {role} <code>{id}</code> is not answering, so the figures below leave it out.
        </p>
      ))}
      {status.edges.flatMap(({ id, failedReloads = [] }) =>
        failedReloads.map(({ setting, cause, sinceMs }) => (
          <p class="notice warn" role="alert" key={`${id} ${setting}`}>
            The edge <code>{id}</code> failed to reload <code>{setting}</code>{" "}
            <When atMs={sinceMs} />, and keeps the last good version. <Text value={cause} />
          </p>
        )),
      )}
      <Totals {...status} />
      <Charts status={status} history={history} />
      <Edges status={status} history={history} />
      {status.operator?.tenant === undefined && <Matchers {...status} />}
    </div>
  );
}

function Totals({ edges, matchers }: views.Status): JSX.Element {
  const total = (name: keyof views.Figures): number => sum(edges, ({ figures }) => figures[name]);
  const totals = {
    Connections: total("connections"),
    Subscriptions: total("subscriptions"),
    // Each matcher counts those of the whole cluster.
    "Retained topics": matchers[0]?.retainedTopics,
    "Total received": total("messagesReceived"),
    "Total sent": total("messagesSent"),
    "Total dropped": total("messagesDropped"),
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

function Charts({ status, history }: Props): JSX.Element {
  const inAndOut = (received: keyof Rates, sent: keyof Rates): Line[] => [
    { label: "in", valueOf: ({ rates }) => rates?.[received] },
    { label: "out", valueOf: ({ rates }) => rates?.[sent] },
  ];
  const reasons = new Set(status.edges.flatMap(({ drops }) => drops.map(({ reason }) => reason)));
  const drops = (reasons.size > 0 ? [...reasons].sort() : ["any_reason"]).map((reason): Line => ({
    label: words(reason),
    valueOf: ({ rates, dropRates }) => rates && (dropRates.get(reason) ?? 0),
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

function Edges({ status: { edges, atMs }, history }: Props): JSX.Element {
  const connections = sum(edges, ({ figures }) => figures.connections);
  const rate = (id: string, name: keyof Rates): string => {
    const rates = history.at(-1)?.ratesByEdge.get(id);
    return rates ? compact(rates[name]) : "–";
  };
  return (
    <Card title="Edges">
      <Table
        rows={edges}
        keyOf={({ id }) => id}
        numeric={["Subscriptions", "In/s", "Out/s", "Dropped", "Memory", "Up"]}
        columns={{
          Edge: ({ id }) => <code class="light good">{id}</code>,
          Host: ({ host }) => host,
          Connections: ({ figures }) => <Share part={figures.connections} whole={connections} />,
          Subscriptions: ({ figures }) => number(figures.subscriptions),
          "In/s": ({ id }) => rate(id, "messagesReceived"),
          "Out/s": ({ id }) => rate(id, "messagesSent"),
          Dropped: ({ figures }) => number(figures.messagesDropped),
          Memory: ({ memoryBytes }) => (memoryBytes === undefined ? "–" : size(memoryBytes)),
          Up: ({ joinedAtMs }) => duration(atMs - joinedAtMs),
        }}
      />
    </Card>
  );
}

function Matchers({ matchers, atMs }: views.Status): JSX.Element {
  const allShards = sum(matchers, ({ shards }) => shards);
  return (
    <Card title="Matchers">
      {matchers.length === 0 ? (
        <Empty title="No matcher is answering">
          Topics with a cached route still flow. The rest wait for a matcher.
        </Empty>
      ) : (
        <Table
          rows={matchers}
          keyOf={({ id }) => id}
          numeric={["Filters", "Retained topics", "Memory", "Up"]}
          columns={{
            Matcher: ({ id }) => <code class="light good">{id}</code>,
            Host: ({ host }) => host,
            Shards: ({ shards }) => <Share part={shards} whole={allShards} />,
            Filters: ({ filters }) => number(filters),
            "Retained topics": ({ retainedTopics }) => number(retainedTopics),
            Memory: ({ memoryBytes }) => size(memoryBytes),
            Up: ({ joinedAtMs }) => duration(atMs - joinedAtMs),
          }}
        />
      )}
    </Card>
  );
}

function Share({ part, whole }: { part: number; whole: number }): JSX.Element {
  return (
    <span class="share">
      <span class="track">
        <i style={{ width: `${(100 * part) / (whole || 1)}%` }} />
      </span>
      {number(part)}
    </span>
  );
}

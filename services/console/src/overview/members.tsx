// The tables of edges and matchers, in which one that does not answer keeps its row.
import type { views } from "@dunlin/admin";
import type { ComponentChildren, JSX } from "preact";
import { compact, duration, number, size } from "../parts/format.ts";
import { Card } from "../parts/layout.tsx";
import { Empty } from "../parts/states.tsx";
import { Table } from "../parts/table.tsx";
import { type Rates, type Sample, sum } from "./history.ts";

/** If one edge gave this many answers in a row, no load balancer is taking turns. */
const ANSWERS_IN_A_ROW = 5;

export interface MembersProps {
  readonly status: views.Status;
  readonly history: readonly Sample[];
  /** Whether the API has stopped answering, so that `status` is old. */
  readonly isLost: boolean;
}

export function Edges(props: MembersProps): JSX.Element {
  const { status, history } = props;
  const connections = sum(status.edges, ({ figures }) => figures.connections);
  const rate = (id: string, name: keyof Rates): string => {
    const rates = history.at(-1)?.ratesByEdge?.get(id);
    return rates ? compact(rates[name]) : "–";
  };
  return (
    <Card title="Edges">
      <Members
        {...props}
        role="edge"
        answers={status.edges}
        columns={{
          Connections: ({ figures }) => <Share part={figures.connections} whole={connections} />,
          Subscriptions: ({ figures }) => number(figures.subscriptions),
          "In/s": ({ id }) => rate(id, "messagesReceived"),
          "Out/s": ({ id }) => rate(id, "messagesSent"),
          Dropped: ({ figures }) => number(figures.messagesDropped),
        }}
      />
    </Card>
  );
}

export function Matchers(props: MembersProps): JSX.Element {
  const { matchers, silent } = props.status;
  const allShards = sum(matchers, ({ shards }) => shards);
  return (
    <Card title="Matchers">
      {matchers.length === 0 && (
        <Empty title="No matcher is answering">
          Topics with a cached route still flow. The rest wait for a matcher.
        </Empty>
      )}
      {(matchers.length > 0 || silent.some(({ role }) => role === "matcher")) && (
        <Members
          {...props}
          role="matcher"
          answers={matchers}
          columns={{
            Shards: ({ shards }) => <Share part={shards} whole={allShards} />,
            Filters: ({ filters }) => number(filters),
            "Retained topics": ({ retainedTopics }) => number(retainedTopics),
          }}
        />
      )}
    </Card>
  );
}

type Answer = Pick<views.Status["edges"][number], "id" | "name" | "joinedAtMs" | "memoryBytes">;

interface TableProps<Figures> extends MembersProps {
  readonly role: "edge" | "matcher";
  readonly answers: readonly Figures[];
  /** The first is a share, and the rest are numbers. */
  readonly columns: Record<string, (answer: Figures) => ComponentChildren>;
}

function Members<Figures extends Answer>(props: TableProps<Figures>): JSX.Element {
  const { status, history, isLost, role, answers } = props;
  type Row = { id: string; name: string; answer?: Figures };
  const rows: Row[] = [
    ...answers.map((answer) => ({ id: answer.id, name: answer.name, answer })),
    ...status.silent.filter((member) => member.role === role),
  ];
  const figures: typeof props.columns = {
    ...props.columns,
    Memory: ({ memoryBytes }) => (memoryBytes === undefined ? "–" : size(memoryBytes)),
    Up: ({ joinedAtMs }) => duration(status.atMs - joinedAtMs),
  };
  const cells = Object.entries(figures).map(
    ([heading, cell]) => [heading, ({ answer }: Row) => (answer ? cell(answer) : "–")] as const,
  );
  const lostEdge = isLost ? servingEdge(history) : undefined;
  function state({ id, answer }: Row): JSX.Element {
    if (answer === undefined || id === lostEdge)
      return <span class="light bad">not answering</span>;
    return isLost ? <span class="light">unknown</span> : <span class="light good">up</span>;
  }
  return (
    <Table
      rows={rows.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }))}
      keyOf={({ id }) => id}
      numeric={Object.keys(figures).slice(1)}
      columns={{
        Name: ({ id, name }) => <code title={id}>{name}</code>,
        State: state,
        ...Object.fromEntries(cells),
      }}
    />
  );
}

/** The edge that the console's requests go to, if they all go to one. */
function servingEdge(history: readonly Sample[]): string | undefined {
  const latest = history.flatMap(({ answeredBy }) => answeredBy ?? []).slice(-ANSWERS_IN_A_ROW);
  return new Set(latest).size === 1 ? latest[0] : undefined;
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

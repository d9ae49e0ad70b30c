import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { call } from "../api/client.ts";
import { useAction } from "../api/use-action.ts";
import { PAGE_ROWS } from "../api/use-pages.ts";
import { Field, Form } from "../parts/form.tsx";
import { counted } from "../parts/format.ts";
import { Card, Facts } from "../parts/layout.tsx";
import { visible } from "../parts/spelling.ts";
import { Empty, Loading, Problem } from "../parts/states.tsx";
import { Table } from "../parts/table.tsx";
import { ClientLink, Text } from "../parts/text.tsx";
import { Trouble } from "../parts/trouble.tsx";
import { attribute } from "./journey.ts";

const OUTCOMES: Record<views.Verdict["outcome"], [tone: string, label: string]> = {
  delivered: ["good", "gets it"],
  queued: ["warn", "offline, kept for it"],
  group_member: ["good", "if its group picks it"],
  offline: ["bad", "offline, not kept"],
  denied: ["bad", "denied"],
  no_local: ["", "not its own (No Local)"],
  not_subscribed: ["bad", "not subscribed"],
  other_tenant: ["bad", "in another tenant"],
  unknown: ["bad", "unknown client"],
};

interface ExplainProps {
  readonly tenant: string | undefined;
  /** The message that is drawn, whose topic, publisher and QoS are then the question's. */
  readonly publish?: views.Span;
}

export function Explain({ tenant, publish }: ExplainProps): JSX.Element {
  const [{ isPending, data: result, error }, run] = useAction<views.Explanation>();
  const answer = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (result ?? error) answer.current?.scrollIntoView({ block: "nearest" });
  }, [result, error]);
  const drawnTopic = publish && attribute(publish, "topic");

  function explain({ topic = "", clientId }: Record<string, string>): void {
    const like = publish &&
      topic === drawnTopic && {
        from: attribute(publish, "clientId") || undefined,
        qos: Number(attribute(publish, "qos")),
      };
    run(() => call("explain", { tenant, topic, clientId, limit: PAGE_ROWS, ...like }));
  }

  return (
    <Card title="Why didn’t a client get it?">
      <Form class="toolbar" onSubmit={explain}>
        <Field label="Topic" name="topic" placeholder="plant/7/rpm" preset={drawnTopic} required />
        <Field label="Client id" name="clientId" placeholder="Empty lists who would get it" />
        <button>Explain</button>
      </Form>
      <div ref={answer} aria-live="polite">
        {isPending && <Loading />}
        {error && <Problem>{error.message}</Problem>}
        {result && (
          <h3>
            If <Text value={result.topic} /> were published now
          </h3>
        )}
        {result && (result.client ? <Verdict {...result.client} /> : <Recipients {...result} />)}
      </div>
    </Card>
  );
}

function Outcome({ outcome }: Pick<views.Verdict, "outcome">): JSX.Element {
  const [tone, label] = OUTCOMES[outcome];
  return <span class={`badge ${tone}`}>{label}</span>;
}

function Verdict(verdict: views.Verdict): JSX.Element {
  const { clientId, summary, filter, nearest, rule, edge } = verdict;
  return (
    <>
      <p class="line">
        <Outcome {...verdict} /> {visible(summary)}
      </p>
      <Facts
        facts={{
          Client: <ClientLink clientId={clientId} />,
          Filter: filter && <Text value={filter} />,
          "Nearest filter": nearest && <Text value={nearest.filter} />,
          "Differs at level": nearest?.level,
          "Denied by": rule && <Text value={rule} />,
          QoS: verdict.qos,
          Edge: edge && <code>{edge}</code>,
        }}
      />
      <Trouble {...verdict} />
    </>
  );
}

function Recipients(explanation: views.Explanation): JSX.Element {
  const { recipients, recipientCount, groups, connectors } = explanation;
  if (recipientCount + groups.length + connectors.length === 0)
    return <Empty title="No subscription matches it" />;
  const unlisted = recipientCount - recipients.length;
  return (
    <>
      {recipients.length > 0 && (
        <Table
          rows={recipients}
          keyOf={({ clientId }) => clientId}
          columns={{
            Client: ({ clientId }) => <ClientLink clientId={clientId} />,
            Filter: ({ filter }) => filter && <Text value={filter} />,
            QoS: ({ qos }) => qos,
            Outcome: (recipient) => <Outcome {...recipient} />,
          }}
        />
      )}
      {unlisted > 0 && <p class="aside">And {counted(unlisted, "more client")}.</p>}
      {groups.length > 0 && (
        <Table
          rows={groups}
          keyOf={({ shareName, filter }) => `${shareName}/${filter}`}
          columns={{
            "Share group": ({ shareName }) => <Text value={shareName} />,
            Filter: ({ filter }) => <Text value={filter} />,
            Outcome: (group) => <Outcome {...group} />,
          }}
        />
      )}
      {connectors.length > 0 && (
        <Table
          rows={connectors}
          keyOf={({ name }) => name}
          columns={{
            Connector: ({ name }) => <Text value={name} />,
            Type: ({ type }) => type,
            Filter: ({ filter }) => <Text value={filter} />,
          }}
        />
      )}
    </>
  );
}

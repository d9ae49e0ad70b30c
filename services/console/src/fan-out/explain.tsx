import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { call } from "../api/client.ts";
import { useAction } from "../api/use-action.ts";
import { PAGE_ROWS } from "../api/use-pages.ts";
import { Field, Form } from "../parts/form.tsx";
import { counted, words } from "../parts/format.ts";
import { Card, Facts } from "../parts/layout.tsx";
import { Member } from "../parts/member.tsx";
import { visible } from "../parts/spelling.ts";
import { Empty, Loading, Problem } from "../parts/states.tsx";
import { Table } from "../parts/table.tsx";
import { ClientLink, Text } from "../parts/text.tsx";
import { Trouble } from "../parts/trouble.tsx";
import { stopsOf, type Journey } from "./journey.ts";
import { attribute, isDrop, labelOf } from "./span.ts";

const OUTCOMES: Record<views.Verdict["outcome"], [tone: string, label: string]> = {
  delivered: ["good", "gets it"],
  queued: ["warn", "offline, kept for it"],
  group_member: ["good", "if its group picks it"],
  offline: ["bad", "offline, not kept"],
  denied: ["bad", "denied"],
  no_local: ["", "not its own (No Local)"],
  dropped: ["bad", "dropped"],
  refused: ["bad", "refused"],
  subscribe_refused: ["bad", "its SUBSCRIBE was refused"],
  not_subscribed: ["bad", "not subscribed"],
  other_tenant: ["bad", "in another tenant"],
  unknown: ["bad", "unknown client"],
};

interface ExplainProps {
  readonly tenant: string | undefined;
  /** The message that is drawn, whose topic, publisher, QoS and size are then the question's. */
  readonly journey?: Journey;
}

export function Explain({ tenant, journey }: ExplainProps): JSX.Element {
  const [{ isPending, data: result, error }, run] = useAction<views.Explanation>();
  const answer = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (result ?? error) answer.current?.scrollIntoView({ block: "nearest" });
  }, [result, error]);
  const publish = journey?.publish;
  const drawnTopic = publish && attribute(publish, "topic");
  const drawnQos = (publish && attribute(publish, "qos")) ?? "1";

  function explain({ topic = "", clientId, qos }: Record<string, string>): void {
    const like = publish &&
      topic === drawnTopic && {
        from: attribute(publish, "clientId") || undefined,
        payloadBytes: Number(attribute(publish, "bodySize")),
      };
    run(() =>
      call("explain", { tenant, topic, clientId, limit: PAGE_ROWS, ...like, qos: Number(qos) }),
    );
  }

  return (
    <Card title="Why didn’t a client get it?">
      <Form class="toolbar" onSubmit={explain}>
        <Field label="Topic" name="topic" placeholder="plant/7/rpm" preset={drawnTopic} required />
        <Field label="Client id" name="clientId" placeholder="Empty lists who would get it" />
        <label class="field">
          QoS
          <select name="qos" key={drawnQos}>
            {["0", "1", "2"].map((qos) => (
              <option key={qos} selected={qos === drawnQos}>
                {qos}
              </option>
            ))}
          </select>
        </label>
        <button>Explain</button>
      </Form>
      <div ref={answer} aria-live="polite">
        {isPending && <Loading />}
        {error && <Problem>{error.message}</Problem>}
        {journey && result?.client && result.topic === drawnTopic && (
          <AsTraced journey={journey} clientId={result.client.clientId} />
        )}
        {result && (
          <h3>
            If <Text value={result.topic} /> were published now
          </h3>
        )}
        {result?.refusal && (
          <p class="notice bad">
            {visible([result.refusal.summary, result.refusal.rule].join(" "))}
          </p>
        )}
        {result && (result.client ? <Verdict {...result.client} /> : <Recipients {...result} />)}
      </div>
    </Card>
  );
}

/** What has happened counts for more than what would. */
function AsTraced({
  journey,
  clientId,
}: {
  journey: Journey;
  clientId: string;
}): JSX.Element | null {
  const spans = stopsOf(journey.start, clientId);
  if (spans.length === 0) return null;
  return (
    <>
      <h3>The message that is drawn</h3>
      <p class="line">
        {spans.map((span) => (
          <span key={span.spanId} class={isDrop(span) ? "badge bad" : "badge"}>
            {labelOf(span)}
          </span>
        ))}
      </p>
    </>
  );
}

function Outcome(
  props: Pick<views.Verdict, "outcome" | "reason" | "shareName"> & { type?: string },
): JSX.Element {
  const { outcome, reason, shareName, type } = props;
  let [tone, label] = OUTCOMES[outcome];
  if (outcome === "queued" && shareName !== undefined) label = "waits in the group’s inbox";
  if (outcome === "queued" && type !== undefined) [tone, label] = ["good", "sends it out"];
  return <span class={`badge ${tone}`}>{reason ? `${label}: ${words(reason)}` : label}</span>;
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
          Edge: edge && <Member id={edge} />,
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
            Outcome: (connector) => <Outcome {...connector} />,
          }}
        />
      )}
    </>
  );
}

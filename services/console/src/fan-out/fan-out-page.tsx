import type { JSX } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { token } from "../api/client.ts";
import { useStream } from "../api/use-stream.ts";
import { moveWithArrows } from "../parts/arrow-keys.ts";
import { Field, Form } from "../parts/form.tsx";
import { counted, number, size, timeOfDay, words } from "../parts/format.ts";
import { Card, Fold } from "../parts/layout.tsx";
import { Empty, LeftOut, StreamControls, StreamProblem } from "../parts/states.tsx";
import { Text } from "../parts/text.tsx";
import { linkTo, type Params } from "../shell/place.ts";
import { Explain } from "./explain.tsx";
import type { Journey } from "./journey.ts";
import { listJourneys, NOTHING_RECENT, withEvent, type Recent } from "./recent.ts";
import { attribute } from "./span.ts";
import { Timeline } from "./timeline.tsx";
import { Tree } from "./tree.tsx";

const VISITS_KEPT = 5;

/** Set while paused, with the message that is then drawn. */
type Held = { journey?: Journey } | undefined;

/** What the latest traces showed when the operator left them, so that Back finds them again. */
const visits = new Map<string, { recent: Recent; held: Held }>();

export function FanOutPage({ tenant, filter, client }: Params): JSX.Element {
  return (
    <>
      <Form class="card toolbar" onSubmit={(fields) => location.assign(linkTo("fan-out", fields))}>
        <Field label="Topic or filter" name="filter" placeholder="plant/+/rpm" preset={filter} />
        <Field label="From or to client" name="client" placeholder="Any client" preset={client} />
        <button class="primary">Trace</button>
      </Form>
      {filter === undefined && client === undefined ? (
        <>
          <div class="card">
            <Empty title="Nothing is being traced">
              Give a topic or a client, or{" "}
              <a href={linkTo("fan-out", { filter: "#" })}>trace every topic</a>. Tracing lasts
              while this page is open.
            </Empty>
          </div>
          <Explain tenant={tenant} />
        </>
      ) : (
        <Tracing key={JSON.stringify([filter, client])} {...{ tenant, filter, client }} />
      )}
    </>
  );
}

function Tracing({ tenant, filter, client }: Params): JSX.Element {
  const key = JSON.stringify([token.get(), tenant, filter, client]);
  const [earlier] = useState(visits.get(key));
  const [held, setHeld] = useState(earlier?.held);
  const input = { tenant, filter, clientId: client };
  const [recent, status] = useStream(
    "trace",
    input,
    earlier?.recent ?? NOTHING_RECENT,
    (recent, event) => withEvent(recent, event, held !== undefined, Date.now()),
  );
  useLayoutEffect(() => {
    visits.delete(key);
    if (recent.traces.length > 0) visits.set(key, { recent, held });
    if (visits.size > VISITS_KEPT) visits.delete(visits.keys().next().value!);
  }, [recent, held]);
  const journeys = listJourneys(recent);
  const wanted = held ? held.journey : recent.featured;
  // The list's copy has any spans that came later.
  const shown = journeys.find(({ publish }) => publish.spanId === wanted?.publish.spanId) ?? wanted;
  const setPaused = (isPaused: boolean): void => setHeld(isPaused ? { journey: shown } : undefined);
  const controls = <StreamControls status={status} isPaused={!!held} setPaused={setPaused} />;

  return (
    <div class="split narrow-first">
      <Card title="Messages" actions={controls}>
        <StreamProblem {...status} />
        <LeftOut status={status} pausedCount={recent.pausedCount} />
        {recent.lostSpanCount > 0 && (
          <p class="notice warn">
            {counted(recent.lostSpanCount, "step")} left out past the edge’s limit, so some drawings
            are incomplete.
          </p>
        )}
        {earlier && <p class="aside">Nothing was traced while you were away from this page.</p>}
        <ul class="journeys" onKeyDown={moveWithArrows}>
          {journeys.map((journey) => (
            <li key={journey.publish.spanId}>
              <button
                aria-current={journey === shown}
                onFocus={() => setHeld({ journey })}
                onClick={() => setHeld({ journey })}
              >
                <Text value={attribute(journey.publish, "topic")!} />
                <span class="row muted">
                  {timeOfDay(journey.publish.startMs)} <Outcome {...journey} />
                </span>
              </button>
            </li>
          ))}
        </ul>
        {journeys.length === 0 && !status.error && <Empty title="None yet" />}
      </Card>
      {/* What the operator is working in must not be replaced by a newer message. */}
      <div class="stack" onFocusIn={() => setPaused(true)}>
        {shown ? (
          <Drawing key={shown.publish.spanId} {...shown} />
        ) : (
          <div class="card">
            <Empty title={status.error || held ? "No message is drawn" : "Waiting for a message"}>
              A matching message is drawn here, from its publisher to each subscriber.
            </Empty>
          </div>
        )}
        <Explain tenant={tenant} journey={shown} />
      </div>
    </div>
  );
}

function Drawing(journey: Journey): JSX.Element {
  const { publish, steps } = journey;
  const facts = (
    <>
      <span class="badge">QoS {attribute(publish, "qos")}</span>
      <span class="badge">{size(Number(attribute(publish, "bodySize")))}</span>
      {attribute(publish, "retain") === "true" && <span class="badge">retained</span>}
      <Outcome {...journey} />
    </>
  );
  return (
    <Card title={<Text value={attribute(publish, "topic")!} />} actions={facts}>
      <Tree {...journey} />
      <Fold summary={`Timeline of ${counted(steps.length, "step")}`}>
        <Timeline {...journey} />
      </Fold>
    </Card>
  );
}

function Outcome({ publish, start, counts }: Journey): JSX.Element {
  const { delivered, dropped, waiting, untraced } = counts;
  if (publish.error !== undefined) return <span class="badge bad">{words(publish.error)}</span>;
  if (start.next.length === 0)
    return publish.state ? (
      <span class="badge warn">waiting</span>
    ) : (
      <span class="badge">no delivery</span>
    );
  return (
    <>
      <span class={delivered > 0 ? "badge good" : "badge"}>{number(delivered)} delivered</span>
      {waiting > 0 && <span class="badge warn">{number(waiting)} waiting</span>}
      {dropped > 0 && <span class="badge bad">{number(dropped)} dropped</span>}
      {untraced > 0 && <span class="badge">{number(untraced)} not traced</span>}
    </>
  );
}

import type { JSX } from "preact";
import { counted, latency, words } from "../parts/format.ts";
import { Table } from "../parts/table.tsx";
import { Text } from "../parts/text.tsx";
import type { Journey } from "./journey.ts";
import { attribute, isDrop, type Span } from "./span.ts";

const STEPS_SHOWN = 200;

export function Timeline({ publish, steps }: Journey): JSX.Element {
  const shown = steps.slice(0, STEPS_SHOWN);
  const totalMs = Math.max(...shown.map(({ span }) => span.endMs)) - publish.startMs || 1;
  const percent = (ms: number): string => `${Math.max(0, (100 * ms) / totalMs)}%`;
  return (
    <>
      <Table
        rows={shown}
        keyOf={({ span }) => span.spanId}
        numeric={["Took"]}
        columns={{
          Step: ({ span, depth }) => (
            <div style={{ paddingLeft: `${depth}rem` }}>
              {span.name} <Subject {...span} />{" "}
              {span.error && (
                <span class={isDrop(span) ? "badge bad" : "badge"}>{words(span.error)}</span>
              )}
            </div>
          ),
          Took: ({ span }) => (span.state ? "not ended" : latency(span.endMs - span.startMs)),
          [`0 to ${latency(totalMs)}`]: ({ span }) => (
            <span class="track wide">
              <i
                class={isDrop(span) ? "failed" : undefined}
                style={{
                  marginLeft: percent(span.startMs - publish.startMs),
                  width: percent(span.endMs - span.startMs),
                }}
              />
            </span>
          ),
        }}
      />
      {shown.length < steps.length && (
        <p class="aside">And {counted(steps.length - shown.length, "more step")}.</p>
      )}
    </>
  );
}

function Subject(span: Span): JSX.Element {
  const subject = attribute(span, span.name === "forward" ? "process" : "clientId");
  const isCached = attribute(span, "isCached") === "true";
  return <span class="muted">{subject ? <Text value={subject} /> : isCached && "cached"}</span>;
}

// Nested lists, which the style sheet draws as a tree from left to right.
import type { views } from "@dunlin/admin";
import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import { counted, latency, words } from "../parts/format.ts";
import { ClientLink, Text } from "../parts/text.tsx";
import { attribute, hasDrop, type Journey, type Stop } from "./journey.ts";

/** More branches than this are folded away, but those with a drop come first. */
const BRANCHES_SHOWN = 6;
/** A larger tree hangs from the top, or its publisher would be below the screen. */
const CENTRED_STEPS_MAX = 16;

interface StopProps {
  readonly stop: Stop;
  readonly publish: views.Span;
}

export function Tree({ publish, start, steps }: Journey): JSX.Element {
  const clientId = attribute(publish, "clientId");
  return (
    <div class="scrolls">
      <ul
        class={steps.length > CENTRED_STEPS_MAX ? "tree tall" : "tree"}
        aria-label="The message's fan-out"
      >
        <li>
          <Box kind="publisher" label="Publisher">
            {clientId ? <ClientLink clientId={clientId} /> : <span>No connection</span>}
          </Box>
          <ul>
            <Branch stop={start} publish={publish} />
          </ul>
        </li>
      </ul>
    </div>
  );
}

function Branch({ stop, publish }: StopProps): JSX.Element {
  const [isWhole, setWhole] = useState(false);
  const ordered = stop.next.filter(({ kind }) => kind !== "others").sort(byInterest);
  const untraced = stop.next.filter(({ kind }) => kind === "others");
  const branchTo = (next: Stop): JSX.Element => (
    <Branch key={next.kind + next.span.spanId} stop={next} publish={publish} />
  );
  const shown = isWhole ? ordered : ordered.slice(0, BRANCHES_SHOWN);
  return (
    <li>
      <Place stop={stop} publish={publish} />
      {stop.next.length > 0 && (
        <ul>
          {shown.map(branchTo)}
          {shown.length < ordered.length && (
            <li>
              <button onClick={() => setWhole(true)}>
                Show {ordered.length - shown.length} more
              </button>
            </li>
          )}
          {untraced.map(branchTo)}
        </ul>
      )}
    </li>
  );
}

/** Drops, then whatever leads on, then by name, so that like messages draw like trees. */
function byInterest(a: Stop, b: Stop): number {
  const rank = (stop: Stop): number => (hasDrop(stop) ? 0 : stop.kind === "subscriber" ? 2 : 1);
  const name = ({ kind, span }: Stop): string =>
    attribute(span, kind === "edge" ? "edge" : "clientId") ?? "";
  return rank(a) - rank(b) || name(a).localeCompare(name(b), "en", { numeric: true });
}

function Place({ stop: { kind, span, isDropped }, publish }: StopProps): JSX.Element {
  const since = (atMs: number): string => `+${latency(Math.max(0, atMs - publish.startMs))}`;
  // The group is named in the box before.
  const filter = attribute(span, "filter")?.replace(/^\$share\/[^/]+\//, "");
  const error = span.error && <b>{words(span.error)}</b>;
  const tone = isDropped ? "dropped" : span.error ? "skipped" : kind;
  switch (kind) {
    case "edge":
      return span === publish ? (
        <Box kind={tone} label={error ? <>Refused: {error}</> : "Edge"}>
          <code>{attribute(span, "edge")}</code>
        </Box>
      ) : (
        <Box kind={kind} label="Edge" time={since(span.startMs)}>
          <code>{attribute(span, "edge")}</code>
        </Box>
      );
    case "group":
      return (
        <Box kind={tone} label={error ? <>Dropped: {error}</> : "Group"} time={since(span.endMs)}>
          <Text value={attribute(span, "shareName")!} />
          <small>
            on <code>{attribute(span, "edge")}</code>
          </small>
        </Box>
      );
    case "subscriber": {
      const qos = attribute(span, "qos");
      const label = error ? (
        <>
          {isDropped ? "Dropped" : "Not delivered"}: {error}
        </>
      ) : (
        `${qos === "0" ? "Sent" : "Acknowledged"}, QoS ${qos}`
      );
      return (
        <Box kind={tone} label={label} time={since(span.endMs)}>
          <ClientLink clientId={attribute(span, "clientId")!} />
          {filter !== undefined && (
            <small>
              <Text value={filter} />
            </small>
          )}
        </Box>
      );
    }
    case "inbox": {
      const clientId = attribute(span, "clientId");
      return (
        <Box kind={tone} label={error ? <>Refused: {error}</> : "Stored"} time={since(span.endMs)}>
          {clientId === undefined ? (
            <span>A group’s inbox</span>
          ) : (
            <ClientLink clientId={clientId} />
          )}
        </Box>
      );
    }
    case "others":
      return (
        <Box kind="skipped" label="Not traced one by one">
          <span>{counted(Number(attribute(span, "count")), "more subscriber")}</span>
        </Box>
      );
  }
}

interface BoxProps {
  readonly kind: string;
  readonly label: ComponentChildren;
  readonly time?: string;
  readonly children: ComponentChildren;
}

function Box({ kind, label, time, children }: BoxProps): JSX.Element {
  return (
    <div class={`stop ${kind}`}>
      <small class="label">
        <span>{label}</span> {time && <span>{time}</span>}
      </small>
      {children}
    </div>
  );
}

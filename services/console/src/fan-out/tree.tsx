// Nested lists, which the style sheet draws as a tree from left to right.
import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import { counted, latency } from "../parts/format.ts";
import { ClientLink, Text } from "../parts/text.tsx";
import { hasDrop, type Journey, type Stop } from "./journey.ts";
import { attribute, isDrop, labelOf, type Span } from "./span.ts";

/** More branches than this are folded away, but those with a drop come first. */
const BRANCHES_SHOWN = 6;
/** A larger tree hangs from the top, or its publisher would be below the screen. */
const CENTRED_STEPS_MAX = 16;

interface StopProps {
  readonly stop: Stop;
  readonly publish: Span;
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
  const rank = (stop: Stop): number => (hasDrop(stop) ? 0 : stop.kind === "recipient" ? 2 : 1);
  const name = ({ edge, span }: Stop): string => edge?.name ?? attribute(span, "clientId") ?? "";
  return rank(a) - rank(b) || name(a).localeCompare(name(b), "en", { numeric: true });
}

function Place({ stop: { kind, span, edge, count }, publish }: StopProps): JSX.Element {
  const time = `+${latency(Math.max(0, span.endMs - publish.startMs))}`;
  switch (kind) {
    case "edge": {
      const isRefused = span === publish && isDrop(span);
      const isHeld = span === publish && span.state !== undefined;
      const label = isRefused ? labelOf(span) : isHeld ? "Edge, still at work on it" : "Edge";
      return (
        <Box kind={isRefused ? "dropped" : isHeld ? "waiting" : kind} label={label}>
          <code title={edge!.id}>{edge!.name}</code>
        </Box>
      );
    }
    case "store":
      return <Box kind="edge" label="Store" />;
    case "group":
      return (
        <Box
          kind={isDrop(span) ? "dropped" : kind}
          label={isDrop(span) ? labelOf(span) : "Group"}
          time={time}
        >
          <Text value={attribute(span, "shareName")!} />
        </Box>
      );
    case "recipient":
      return (
        <Box kind={toneOf(span)} label={labelOf(span)} time={span.state ? undefined : time}>
          <Recipient {...span} />
        </Box>
      );
    case "others":
      return (
        <Box
          kind={isDrop(span) ? "dropped" : "skipped"}
          label={isDrop(span) ? labelOf(span) : "Not traced one by one"}
        >
          <span>{counted(count!, "more subscriber")}</span>
        </Box>
      );
  }
}

function toneOf(span: Span): string {
  if (span.error !== undefined) return isDrop(span) ? "dropped" : "skipped";
  return span.state !== undefined || span.name === "store" ? "waiting" : "delivered";
}

function Recipient(span: Span): JSX.Element {
  const [clientId, connector] = [attribute(span, "clientId"), attribute(span, "connector")];
  // The group is named in the box before.
  const filter = attribute(span, "filter")?.replace(/^\$share\/[^/]+\//, "");
  if (connector !== undefined)
    return (
      <span>
        Connector <Text value={connector} />
      </span>
    );
  return (
    <>
      {clientId === undefined ? (
        <span>
          Group <Text value={attribute(span, "shareName") ?? "that has ended"} />
        </span>
      ) : (
        <ClientLink clientId={clientId} />
      )}
      {filter !== undefined && (
        <small>
          <Text value={filter} />
        </small>
      )}
    </>
  );
}

interface BoxProps {
  readonly kind: string;
  readonly label: string;
  readonly time?: string;
  readonly children?: ComponentChildren;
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

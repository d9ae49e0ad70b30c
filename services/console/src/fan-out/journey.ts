// Spans say what each process did. A journey is one message's spans, arranged as the places that
// it went: its publisher's edge, other edges, the store, share groups, and at last its recipients.
import { attribute, isDrop, type Span } from "./span.ts";

export interface Stop {
  readonly kind: "edge" | "store" | "group" | "recipient" | "others";
  /** The first span at this stop. */
  readonly span: Span;
  readonly next: Stop[];
  /** For an edge, its id and its name. */
  readonly edge?: { readonly id: string; readonly name: string };
  /** How many recipients it stands for, if it is not one. */
  readonly count?: number;
}

export interface Step {
  readonly span: Span;
  readonly depth: number;
}

export interface Counts {
  delivered: number;
  dropped: number;
  /** In an inbox or a queue, or sent and not yet acknowledged. */
  waiting: number;
  /** Past the number that an edge traces, and not known to have dropped it. */
  untraced: number;
}

export interface Journey {
  readonly publish: Span;
  /** The publisher's edge. */
  readonly start: Stop;
  /** Every span, each after its parent. */
  readonly steps: readonly Step[];
  readonly counts: Counts;
}

type Children = ReadonlyMap<string, readonly Span[]>;

export function hasDrop({ kind, span, next }: Stop): boolean {
  return (kind !== "edge" && kind !== "store" && isDrop(span)) || next.some(hasDrop);
}

/** Where a journey ends for one client. */
export function stopsOf({ kind, span, next }: Stop, clientId: string): Span[] {
  if (kind === "recipient") return attribute(span, "clientId") === clientId ? [span] : [];
  return next.flatMap((stop) => stopsOf(stop, clientId));
}

/** A publisher that passes its own `traceparent` may put several messages in one trace. */
export function journeysOf(spans: readonly Span[]): Journey[] {
  const children = new Map(spans.map(({ spanId }) => [spanId, [] as Span[]]));
  const publishes: Span[] = [];
  for (const span of spans.toSorted((a, b) => a.startMs - b.startMs)) {
    (span.name === "publish" ? publishes : children.get(span.parentSpanId ?? ""))?.push(span);
  }
  return publishes.map((publish) => journeyOf(publish, children));
}

function journeyOf(publish: Span, children: Children): Journey {
  const start: Stop = { kind: "edge", span: publish, next: [], edge: edgeOf(publish) };
  const steps: Step[] = [];
  const counts: Counts = { delivered: 0, dropped: 0, waiting: 0, untraced: 0 };

  /** The stop for an edge or for the store, after `from`. Each is made when something arrives there. */
  function placeOf(span: Span, from: Stop): Stop {
    const edge = edgeOf(span);
    if (edge !== undefined && edge.id === start.edge!.id) return from;
    const kind = edge === undefined ? "store" : "edge";
    let place = from.next.find((stop) => stop.kind === kind && stop.edge?.id === edge?.id);
    if (place === undefined) from.next.push((place = { kind, span, next: [], edge }));
    return place;
  }

  function addRecipient(span: Span, from: Stop): void {
    placeOf(span, from).next.push({ kind: "recipient", span, next: [] });
    if (isDrop(span)) counts.dropped++;
    else if (span.error === undefined)
      counts[span.state || span.name === "store" ? "waiting" : "delivered"]++;
  }

  function visit(span: Span, from: Stop, depth: number): void {
    steps.push({ span, depth });
    const later = children.get(span.spanId)!;
    if (span.name === "dispatch") {
      from.next.push((from = { kind: "group", span, next: [] }));
      if (isDrop(span)) counts.dropped++;
    } else if (span.name === "deliver remaining") {
      // Its children are those among them that dropped the message.
      const count = Number(attribute(span, "count")) - later.length;
      if (count > 0) placeOf(span, from).next.push({ kind: "others", span, next: [], count });
      counts[isDrop(span) ? "dropped" : "untraced"] += Math.max(count, 0);
    } else if (span.name === "deliver" || span.name === "send") addRecipient(span, from);
    else if (span.name === "store" && !hasLeft(span, children)) addRecipient(span, from);
    for (const child of later) visit(child, from, depth + 1);
  }
  visit(publish, start, 0);
  return { publish, start, steps, counts };
}

/** Whether a stored message has gone on from its inbox, and not been given back. */
function hasLeft({ spanId }: Span, children: Children): boolean {
  return children
    .get(spanId)!
    .some((child) =>
      child.name === "dispatch" && !isDrop(child)
        ? hasLeft(child, children)
        : !attribute(child, "isRequeued"),
    );
}

/** The edge of the recipient that a span is about. An inbox has one only while its client is connected. */
function edgeOf(span: Span): Stop["edge"] {
  const isInStore = attribute(span, "inbox") !== undefined;
  const id = attribute(span, isInStore ? "clientEdge" : "edge");
  const name = attribute(span, isInStore ? "clientProcess" : "process");
  return id === undefined ? undefined : { id, name: name ?? id };
}

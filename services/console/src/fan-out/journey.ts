// Spans say what each process did. A journey is one message's spans, arranged as the places that
// it went: its publisher's edge, other edges, share groups, and at last subscribers.
import type { views } from "@dunlin/admin";

const ATTRIBUTES = {
  topic: "messaging.destination.name",
  filter: "messaging.destination.subscription.name",
  clientId: "messaging.client.id",
  shareName: "messaging.consumer.group.name",
  bodySize: "messaging.message.body.size",
  edge: "messaging.mqtt.edge",
  qos: "messaging.mqtt.qos",
  retain: "messaging.mqtt.retain",
  count: "messaging.mqtt.count",
  isCached: "messaging.mqtt.cached",
  inbox: "messaging.mqtt.inbox",
} as const;

export function attribute(span: views.Span, name: keyof typeof ATTRIBUTES): string | undefined {
  return span.attributes[ATTRIBUTES[name]]?.toString();
}

export interface Stop {
  readonly kind: "edge" | "group" | "subscriber" | "inbox" | "others";
  /** The first span at this stop. */
  readonly span: views.Span;
  readonly next: Stop[];
  /** Not every span with an error is a drop: see `isDrop`. */
  readonly isDropped?: boolean;
}

export interface Step {
  readonly span: views.Span;
  readonly depth: number;
}

export interface Journey {
  readonly publish: views.Span;
  /** The publisher's edge. */
  readonly start: Stop;
  /** Every span, each after its parent. */
  readonly steps: readonly Step[];
  readonly deliveredCount: number;
  readonly droppedCount: number;
  /** Subscribers past the number that an edge traces. */
  readonly untracedCount: number;
}

const KINDS: Partial<Record<string, Stop["kind"]>> = {
  forward: "edge",
  dispatch: "group",
  deliver: "subscriber",
  store: "inbox",
  "deliver remaining": "others",
};

/** No Local is what the client asked for, and an inbox or a group sends again what was cut off. */
function isDrop({ error }: views.Span, isKept: boolean): boolean {
  return error !== undefined && error !== "no_local" && !(isKept && error === "disconnected");
}

export function hasDrop({ isDropped = false, next }: Stop): boolean {
  return isDropped || next.some(hasDrop);
}

/** A publisher that passes its own `traceparent` may put several messages in one trace. */
export function journeysOf(spans: readonly views.Span[]): Journey[] {
  const children = new Map(spans.map(({ spanId }) => [spanId, [] as views.Span[]]));
  const publishes: views.Span[] = [];
  for (const span of spans.toSorted((a, b) => a.startMs - b.startMs)) {
    (span.name === "publish" ? publishes : children.get(span.parentSpanId ?? ""))?.push(span);
  }
  return publishes.map((publish) => journeyOf(publish, children));
}

function journeyOf(publish: views.Span, children: Map<string, views.Span[]>): Journey {
  const start: Stop = { kind: "edge", span: publish, next: [], isDropped: isDrop(publish, false) };
  const steps: Step[] = [];
  let deliveredCount = 0;
  let droppedCount = 0;
  let untracedCount = 0;

  function visit(span: views.Span, from: Stop, depth: number, isKept: boolean): void {
    steps.push({ span, depth });
    const later = children.get(span.spanId)!;
    const kind = KINDS[span.name];
    const isDropped = isDrop(span, isKept);
    let here = from;
    // An inbox is a stop only while the message still waits there.
    if (kind !== undefined && !(kind === "inbox" && later.length > 0)) {
      if (kind !== "group") here = edgeOf(span, from);
      if (kind !== "edge") here.next.push((here = { kind, span, next: [], isDropped }));
      if (isDropped) droppedCount++;
      else if (kind === "subscriber" && span.error === undefined) deliveredCount++;
      else if (kind === "others") untracedCount += Number(attribute(span, "count"));
    }
    const keeps = isKept || kind === "inbox" || kind === "group";
    for (const child of later) visit(child, here, depth + 1, keeps);
  }
  visit(publish, start, 0, false);
  return { publish, start, steps, deliveredCount, droppedCount, untracedCount };
}

/** The stop on whose edge the span ran: the one that it came from, or one that follows that. */
function edgeOf(span: views.Span, from: Stop): Stop {
  const isHere = (stop: Stop): boolean => attribute(stop.span, "edge") === attribute(span, "edge");
  if (isHere(from)) return from;
  let edge = from.next.find((stop) => stop.kind === "edge" && isHere(stop));
  if (edge === undefined) from.next.push((edge = { kind: "edge", span, next: [] }));
  return edge;
}

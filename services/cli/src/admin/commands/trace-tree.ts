import type { views } from "@dunlin/admin";
import { size } from "./terminal.ts";

type Span = views.Span & Partial<Pick<views.OpenSpan, "state">>;

const STATES = { waiting: "… waiting", sent: "… sent, not yet acknowledged" };

/** Spans as trees, in order of their start. A span whose parent is not among them is a root. */
export function renderTrace(spans: readonly Span[]): string[] {
  const children = new Map<string | undefined, Span[]>(spans.map(({ spanId }) => [spanId, []]));
  const roots: Span[] = [];
  for (const span of spans.toSorted((a, b) => a.startMs - b.startMs))
    (children.get(span.parentSpanId) ?? roots).push(span);

  return roots.flatMap((root) => {
    const clock = new Date(root.startMs).toISOString().slice(11, 23);
    const lines = [
      `${clock}  trace ${root.traceId}${root.name === "publish" ? "" : " (continued)"}`,
    ];
    const add = (span: Span, branch: string, indent: string): void => {
      const [start, took] = [span.startMs - root.startMs, span.endMs - span.startMs];
      lines.push(
        `${`${start < 0 ? "" : "+"}${start.toFixed(1)}`.padStart(8)} ${took.toFixed(1).padStart(7)} ms  ${branch}${describe(span, span === root)}`,
      );
      children.get(span.spanId)!.forEach((child, at, { length }) => {
        const isLast = at === length - 1;
        add(child, indent + (isLast ? "└─ " : "├─ "), indent + (isLast ? "   " : "│  "));
      });
    };
    add(root, "", "");
    return lines;
  });
}

function describe({ name, attributes, error, state }: Span, isTop: boolean): string {
  const part = (key: string, word: (value: string) => string): string[] => {
    const value = attributes[`messaging.${key}`];
    return value === undefined || value === false || value === "" ? [] : [word(String(value))];
  };

  const details = [
    ...part("destination.subscription.name", (filter) => `filter ${filter}`),
    ...part("consumer.group.name", (group) => `group ${group}`),
    ...part("mqtt.connector_name", (connector) => `connector ${connector}`),
    ...part("mqtt.qos", (qos) => `QoS ${qos}`),
    ...part("mqtt.retain", () => "retained"),
    ...part("message.body.size", (bytes) => size(Number(bytes))),
    ...part("mqtt.cached", () => "cached"),
    ...part("mqtt.inbox", (kind) => `${kind} inbox`),
    ...part("mqtt.count", (count) => `${count} more`),
    ...(["publish", "forward", "dispatch", "deliver"].includes(name)
      ? part("mqtt.process", (edge) => `edge ${edge}`)
      : part("mqtt.client_process", (edge) => `connected to edge ${edge}`)),
    ...part("mqtt.requeued", () => "to be sent again"),
    ...(error === undefined
      ? part("mqtt.reason", String).filter((reason) => reason !== "success")
      : []),
  ];
  return [
    name,
    ...(isTop ? part("destination.name", String) : []),
    ...part("client.id", (clientId) => `${name === "publish" ? "from" : "to"} ${clientId}`),
    ...(details.length > 0 ? [`(${details.join(", ")})`] : []),
    ...(error === undefined ? [] : [`✗ ${error}`]),
    ...(state === undefined ? [] : [STATES[state]]),
  ].join(" ");
}

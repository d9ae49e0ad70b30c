import type { views } from "@dunlin/admin";

/** A span as the page has last heard of it. With a state, it had not ended. */
export type Span = views.Span & Partial<Pick<views.OpenSpan, "state">>;

const ATTRIBUTES = {
  topic: "messaging.destination.name",
  filter: "messaging.destination.subscription.name",
  clientId: "messaging.client.id",
  shareName: "messaging.consumer.group.name",
  bodySize: "messaging.message.body.size",
  edge: "messaging.mqtt.edge",
  process: "messaging.mqtt.process",
  clientEdge: "messaging.mqtt.client_edge",
  clientProcess: "messaging.mqtt.client_process",
  connector: "messaging.mqtt.connector_name",
  inbox: "messaging.mqtt.inbox",
  qos: "messaging.mqtt.qos",
  retain: "messaging.mqtt.retain",
  count: "messaging.mqtt.count",
  isCached: "messaging.mqtt.cached",
  isRequeued: "messaging.mqtt.requeued",
} as const;

export function attribute(span: Span, name: keyof typeof ATTRIBUTES): string | undefined {
  return span.attributes[ATTRIBUTES[name]]?.toString();
}

/** No Local is what the client asked for, and an inbox or a group sends again what it gets back. */
export function isDrop(span: Span): boolean {
  return span.error !== undefined && span.error !== "no_local" && !attribute(span, "isRequeued");
}

/** What became of the message at this span, in a few words. */
export function labelOf(span: Span): string {
  const { name, state, error } = span;
  const reason = error?.replaceAll("_", " ");
  if (error === "not_authorized" && isDrop(span)) return "Denied by a rule";
  if (error === "store_full" || (reason && name === "publish")) return `Refused: ${reason}`;
  if (reason) return `${isDrop(span) ? "Dropped" : "Not delivered"}: ${reason}`;
  if (name === "store") return state ? "Being stored" : "Stored";
  if (name === "send") return state ? "Being sent out" : "Sent out";
  const qos = attribute(span, "qos");
  if (state) return state === "sent" ? `Not yet acknowledged, QoS ${qos}` : "Queued, not yet sent";
  return `${qos === "0" ? "Sent" : "Acknowledged"}, QoS ${qos}`;
}

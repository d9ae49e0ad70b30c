/** OpenTelemetry's messaging conventions, and our own under `messaging.mqtt.`. */
export const Attribute = {
  operationName: "messaging.operation.name",
  operationType: "messaging.operation.type",
  topic: "messaging.destination.name",
  filter: "messaging.destination.subscription.name",
  clientId: "messaging.client.id",
  shareName: "messaging.consumer.group.name",
  bodySize: "messaging.message.body.size",
  tenant: "messaging.mqtt.tenant",
  qos: "messaging.mqtt.qos",
  retain: "messaging.mqtt.retain",
  reason: "messaging.mqtt.reason",
  count: "messaging.mqtt.count",
  isCached: "messaging.mqtt.cached",
  /** Whose inbox: `session`, `group` or `connector`. */
  inbox: "messaging.mqtt.inbox",
  connector: "messaging.mqtt.connector_name",
  /** On a delivery that failed: its inbox or its group still has the message. */
  isRequeued: "messaging.mqtt.requeued",
  /** The edge that made the span, and the name of whichever process did. */
  edge: "messaging.mqtt.edge",
  process: "messaging.mqtt.process",
  /** The same two for the edge to which a stored message's client is connected. Only in live traces. */
  clientEdge: "messaging.mqtt.client_edge",
  clientProcess: "messaging.mqtt.client_process",
} as const;

/** Brings a watcher `clientEdge`, and is not itself shown. */
export const LOCATE_SPAN = "locate";

/** Those that hold clients' own text, which may be personal data. */
export const NAME_ATTRIBUTES = [
  Attribute.topic,
  Attribute.filter,
  Attribute.clientId,
  Attribute.shareName,
];

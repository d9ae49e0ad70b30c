import { decodeTrace, type Attributes, type Spans } from "@dunlin/telemetry";
import { isConnectorGroup, type Overflow } from "@dunlin/wire";

/** Records a drop in an inbox of which no edge hears, under the name of the step that it takes the place of. */
export function traceDrop(
  spans: Spans,
  trace: string,
  owner: Overflow["owner"],
  reason: "inbox_full" | "expired",
): void {
  const parent = decodeTrace(trace);
  // Below a trace's cap each inbox has a request of its own, whose edge records the result.
  if ((reason === "inbox_full" && !parent.isOnlyForDrops) || !spans.admitsDrop(parent)) return;
  const [name, attributes] = stepFor(owner);
  spans.begin(parent, reason === "inbox_full" ? "store" : name, "server", attributes).end(reason);
}

function stepFor(owner: Overflow["owner"]): [name: string, Attributes] {
  if ("clientId" in owner)
    return [
      "deliver",
      { "messaging.mqtt.inbox": "session", "messaging.client.id": owner.clientId },
    ];
  if (isConnectorGroup(owner))
    return [
      "send",
      { "messaging.mqtt.inbox": "connector", "messaging.mqtt.connector_name": owner.shareName },
    ];
  return [
    "dispatch",
    { "messaging.mqtt.inbox": "group", "messaging.consumer.group.name": owner.shareName },
  ];
}

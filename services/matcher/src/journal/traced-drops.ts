import type { TracedDrop } from "@dunlin/store";
import { decodeTrace, type Attributes, type Spans } from "@dunlin/telemetry";
import { isConnectorGroup, type Overflow } from "@dunlin/wire";

const REASONS: Record<TracedDrop, string> = {
  turnedAway: "inbox_full",
  pushedOut: "inbox_full",
  expired: "expired",
  inboxEnded: "inbox_gone",
};

/** Records a drop in an inbox of which no edge hears, under the name of the step that it takes the place of. */
export function traceDrop(
  spans: Spans,
  trace: string,
  owner: Overflow["owner"],
  drop: TracedDrop,
): void {
  const parent = decodeTrace(trace);
  // Below a trace's cap each inbox has a request of its own, whose edge records the result.
  if ((drop === "turnedAway" && !parent.isOnlyForDrops) || !spans.admitsDrop(parent)) return;
  const [name, attributes] = stepFor(owner);
  spans
    .begin(parent, drop === "turnedAway" ? "store" : name, "server", attributes)
    .end(REASONS[drop]);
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

import type { Message } from "@dunlin/protocol";
import type { Spans } from "@dunlin/telemetry";
import type { GroupName } from "@dunlin/wire";
import { Attribute } from "../observe/attributes.ts";
import type { DropReason } from "../observe/drop-reason.ts";

/** For a traced message, records a group's choice or its drop, and returns the message as its child. */
export function traceDispatch(
  spans: Spans,
  { shareName, filter }: GroupName,
  message: Message,
  outcome: { clientId: string } | DropReason,
): Message {
  if (message.trace === undefined) return message;
  const isDrop = typeof outcome === "string";
  const span = spans.begin(message.trace, "dispatch", "internal", {
    [Attribute.shareName]: shareName,
    [Attribute.filter]: filter,
    ...(!isDrop && { [Attribute.clientId]: outcome.clientId }),
  });
  span.end(isDrop ? outcome : undefined);
  return message.tracedAt(span.trace);
}

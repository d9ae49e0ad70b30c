import type { Message } from "@dunlin/protocol";
import type { InboxEntry, Origin } from "@dunlin/store";

/** A message as it lies in a group's inbox. What a member's subscription asks for is applied later. */
export function groupInboxEntry(message: Message, publisher: number, origin?: Origin): InboxEntry {
  return {
    message,
    qos: message.qos,
    retain: message.retain,
    subscriptionIds: [],
    publisher,
    origin,
  };
}

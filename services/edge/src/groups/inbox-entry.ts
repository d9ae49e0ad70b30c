import type { Message } from "@dunlin/protocol";
import type { InboxEntry, Origin } from "@dunlin/store";

/** A message as it lies in a group's inbox. What a member's subscription asks for is applied later. */
export function groupInboxEntry(message: Message, publisher: number, origin?: Origin): InboxEntry {
  const { qos, retain } = message;
  return { message, qos, retain, subscriptionIds: [], publisher, origin };
}

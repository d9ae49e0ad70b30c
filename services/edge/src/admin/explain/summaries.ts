// A verdict on one client, as a sentence.
import type { views } from "@dunlin/admin";
import type { Prospect } from "@dunlin/wire";

const DROPS: Partial<Record<string, string>> = {
  too_large: "The message is larger than the Maximum Packet Size that it asked for.",
  queue_full: "It is too far behind: more is waiting for it than max-queued-bytes allows.",
  inbox_full: "Its inbox is full.",
  session_ended: "Its inbox is full, and the message would end its session.",
};

const GROUP_DROPS: Partial<Record<string, string>> = {
  too_large:
    "The message is larger than the Maximum Packet Size that it asked for, so its group could not give it to this member.",
  inbox_full: "Its group's inbox is full.",
  group_queue_full: "Its group is too far behind: more is waiting than max-queued-bytes allows.",
};

export function summaryOf(
  { outcome, reason = "", shareName, isBehind }: Prospect,
  qos: number,
): string {
  const isShared = shareName !== undefined;
  switch (outcome) {
    case "delivered":
      return isBehind
        ? "It is behind, and would get the message once it has caught up."
        : "It would get the message.";
    case "group_member":
      return "It would get the message if its group chose it: one member does.";
    case "queued":
      return isShared
        ? "It is offline, and the message would wait in its group's inbox for the first member that can take it."
        : "It is offline, and the message would wait in its inbox.";
    case "offline":
      if (qos === 0) return "It is offline, and a QoS 0 message is not kept.";
      return isShared
        ? "It is offline, and its group would not keep the message for it: a connected member would get it, or no member has subscribed above QoS 0."
        : "It is offline and has subscribed at QoS 0, so the message is not kept.";
    case "dropped":
      return (isShared ? GROUP_DROPS : DROPS)[reason] ?? `The message would be dropped: ${reason}.`;
    case "refused":
      return "It is subscribed, but the message would be refused.";
    case "denied":
      return "It is subscribed, but an access rule does not let it receive this topic.";
    case "no_local":
      return "It is the publisher, and it subscribed with No Local.";
  }
}

export function summaryOfMiss(nearest: views.NearMiss | undefined): string {
  if (nearest === undefined) return "It has no subscriptions.";
  const { filter, level, filterLevel, topicLevel } = nearest;
  const has = (text: string | undefined): string =>
    text === undefined ? "has ended" : `has ${JSON.stringify(text)}`;
  const isHidden = topicLevel !== undefined && (filterLevel === "#" || filterLevel === "+");
  const why = isHidden
    ? "starts with a wildcard, which never matches a $ topic"
    : `${has(filterLevel)} at level ${level}, where the topic ${has(topicLevel)}`;
  return `None of its filters matches: the nearest, ${JSON.stringify(filter)}, ${why}.`;
}

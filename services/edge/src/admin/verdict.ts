// What would become of a message for one client. It does no I/O.
import type { Permits } from "@dunlin/access";
import type { views } from "@dunlin/admin";
import type { QoS } from "@dunlin/protocol";
import { matches } from "@dunlin/topic";
import type { Hypothesis } from "@dunlin/wire";
import type { SubscriptionSpec } from "../subscribe/subscriptions.ts";

export type Judgement = Omit<views.Verdict, keyof views.History>;

export interface Candidate {
  readonly clientId: string;
  /** Undefined while it is offline. */
  readonly edge: string | undefined;
  readonly subscriptions: readonly SubscriptionSpec[];
  readonly permits: Permits;
}

const SUMMARIES: Record<views.Recipient["outcome"], string> = {
  delivered: "It would get the message.",
  queued: "It is offline, and the message would wait in its inbox.",
  group_member: "It would get the message if its group chose it: one member does.",
  offline: "It is offline, and only QoS 1 and 2 through a subscription of its own wait for it.",
  denied: "It is subscribed, but an access rule does not let it receive this topic.",
  no_local: "It is the publisher, and it subscribed with No Local.",
};

/** Undefined if none of its subscriptions matches. */
export function asRecipient(
  candidate: Candidate,
  message: Hypothesis,
): views.Recipient | undefined {
  const { clientId, edge, permits } = candidate;
  const matching = candidate.subscriptions.filter(({ filter }) => matches(filter, message.topic));
  if (matching.length === 0) return undefined;
  const usable = matching.filter(({ noLocal }) => !noLocal || message.from !== clientId);
  const [best = matching[0]!] = usable.sort(
    (a, b) =>
      Number(a.shareName !== undefined) - Number(b.shareName !== undefined) || b.qos - a.qos,
  );
  const { text: filter, shareName } = best;
  const found = { clientId, filter, edge, shareName };
  const qos = Math.min(best.qos, message.qos) as QoS;

  if (!permits.allows("receive", message.topic)) {
    return { ...found, outcome: "denied", rule: permits.explain("receive", message.topic).rule };
  }
  if (usable.length === 0) return { ...found, outcome: "no_local" };
  const isOwn = shareName === undefined;
  if (edge !== undefined) return { ...found, qos, outcome: isOwn ? "delivered" : "group_member" };
  return isOwn && qos > 0 ? { ...found, qos, outcome: "queued" } : { ...found, outcome: "offline" };
}

export function judge(candidate: Candidate, message: Hypothesis): Judgement {
  const recipient = asRecipient(candidate, message);
  if (recipient !== undefined) return { ...recipient, summary: SUMMARIES[recipient.outcome] };

  const { clientId, edge, subscriptions, permits } = candidate;
  const nearest = nearestOf(subscriptions, message.topic);
  // A refused SUBSCRIBE leaves no subscription behind, so the rule is the clue.
  const denial = (["receive", "subscribe"] as const)
    .map((action) => permits.explain(action, message.topic))
    .find(({ isAllowed }) => !isAllowed);
  const summary = nearest
    ? `None of its filters matches: ${differenceOf(nearest)}.`
    : "It has no subscriptions.";
  return { clientId, edge, outcome: "not_subscribed", summary, nearest, rule: denial?.rule };
}

/** The filter that differs from the topic in the fewest levels, and of those the latest. */
export function nearestOf(
  subscriptions: readonly Pick<SubscriptionSpec, "filter" | "text">[],
  topic: string,
): views.NearMiss | undefined {
  const topicLevels = topic.split("/");
  let best: { miss: views.NearMiss; count: number } | undefined;
  for (const { filter, text } of subscriptions) {
    const filterLevels = filter.split("/");
    const { length: count, 0: at = 0 } = differingLevels(filterLevels, topicLevels);
    const miss = {
      filter: text,
      level: at + 1,
      filterLevel: filterLevels[at],
      topicLevel: topicLevels[at],
    };
    if (!best || (count - best.count || best.miss.level - miss.level) < 0) best = { miss, count };
  }
  return best?.miss;
}

function differingLevels(filter: readonly string[], topic: readonly string[]): number[] {
  const differing: number[] = [];
  for (let at = 0; at < Math.max(filter.length, topic.length); at++) {
    const isHidden = at === 0 && topic[0]!.startsWith("$"); // [MQTT5-4.7.2-1]
    const isCovered =
      !isHidden && (filter[at] === "#" || (filter[at] === "+" && at < topic.length));
    if (!isCovered && filter[at] !== topic[at]) differing.push(at);
    if (filter[at] === "#") break;
  }
  return differing;
}

function differenceOf({ filter, level, filterLevel, topicLevel }: views.NearMiss): string {
  const has = (text: string | undefined): string =>
    text === undefined ? "has ended" : `has ${JSON.stringify(text)}`;
  const isHidden = topicLevel !== undefined && (filterLevel === "#" || filterLevel === "+");
  const why = isHidden
    ? "starts with a wildcard, which never matches a $ topic"
    : `${has(filterLevel)} at level ${level}, where the topic ${has(topicLevel)}`;
  return `the nearest, ${JSON.stringify(filter)}, ${why}`;
}

// P7. Each retained topic has one publisher, so its messages' numbers say which is the newest.
import type { Delivery, Message } from "../history.ts";
import { got, sent, subscribed } from "./evidence.ts";
import { groupBy, matcherOf, type Facts, type Feed, type Violations } from "./facts.ts";

export function* checkRetained(facts: Facts): Violations {
  const retained = facts.history.messages.filter(({ retain }) => retain);
  const byTopic = groupBy(retained, ({ topic }) => topic);
  for (const feed of facts.feeds.filter(({ group }) => group === undefined)) {
    const matches = matcherOf(feed.filter);
    const heard = groupBy(feed.deliveries, ({ topic }) => topic);
    for (const [topic, messages] of byTopic) {
      if (!matches(topic)) continue;
      const deliveries = heard.get(topic) ?? [];
      yield* checkReplay(facts, feed, messages, deliveries);
      if (feed.lasts) yield* checkLastValue(facts, feed, messages, deliveries.at(-1));
    }
  }
}

/** A replay is no older than what was acknowledged before SUBSCRIBE, or than what came before it. */
function* checkReplay(facts: Facts, feed: Feed, messages: Message[], all: Delivery[]): Violations {
  const kept = messages.findLast(
    (each) => (each.acknowledgedAtMs ?? Infinity) < feed.requestedAtMs,
  );
  for (const [index, delivery] of all.entries()) {
    const message = facts.messages.get(delivery.payload);
    if (!delivery.isReplay || message === undefined) continue;
    // MQTT demands the resend of what a session has not acknowledged, however old it is.
    const before = delivery.isResend ? undefined : all[index - 1];
    if (kept !== undefined && message.number < kept.number) {
      const evidence = [sent(kept), subscribed(feed), got(delivery), sent(message)];
      yield { promise: "P7", rule: "stale replay", evidence };
    } else if (message.number < (facts.messages.get(before?.payload ?? "")?.number ?? -1)) {
      // A publisher that resends writes its older values again, and then its newer ones.
      if (message.sentOn.length > 1) continue;
      yield { promise: "P7", rule: "stale replay", evidence: [got(before!), got(delivery)] };
    }
  }
}

/** A subscriber ends on the newest value. No will comes after it, as every client is connected. */
function* checkLastValue(facts: Facts, feed: Feed, all: Message[], last?: Delivery): Violations {
  const newest = all.findLast(({ acknowledgedAtMs }) => acknowledgedAtMs !== undefined);
  const lastNumber = facts.messages.get(last?.payload ?? "")?.number ?? -1;
  if (newest === undefined || lastNumber >= newest.number) return;
  // Unless a full store refused the message that was to replace that will.
  if (all.at(-1)!.isRefused && facts.connections.has(last?.payload ?? "")) return;
  const evidence = [sent(newest), subscribed(feed), last ? `last, ${got(last)}` : "nothing came"];
  yield { promise: "P7", rule: last ? "stale value" : "missing replay", evidence, isOwed: true };
}

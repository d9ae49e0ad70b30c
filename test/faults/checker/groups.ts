// P8.
import type { Message } from "../history.ts";
import { mayRepeat } from "./delivery.ts";
import { got, sent } from "./evidence.ts";
import {
  groupBy,
  matcherOf,
  type Facts,
  type Feed,
  type Receipt,
  type Violations,
} from "./facts.ts";

/** How long a dispatcher can be taken to hold a message while its members are healthy. */
const HELD_MS = 2000;
/** A member with no room is passed over, so shares are not exactly equal. */
const FAIR_SHARE_MIN = 2 / 3;

export function* checkGroups(facts: Facts): Violations {
  const members = facts.feeds.filter(({ group }) => group !== undefined);
  for (const [group, feeds] of groupBy(members, (feed) => feed.group!)) {
    const receipts = feeds.flatMap((feed) => feed.receipts).sort((a, b) => a.atMs - b.atMs);
    const taken = new Map<Message, Receipt[]>();
    for (const receipt of receipts) {
      const earlier = taken.get(receipt.message) ?? [];
      taken.set(receipt.message, [...earlier, receipt]);
      const isExcused = (each: Receipt) =>
        mayRepeat(facts, each, receipt) || wasInDoubt(facts, each, receipt);
      if (earlier.length === 0 || earlier.some(isExcused)) continue;
      const evidence = [sent(receipt.message), got(earlier[0]!), got(receipt)];
      yield { promise: "P8", rule: "duplicate", evidence };
    }

    // A member can be given messages before its SUBACK, and then lose its session without one.
    const clients = new Set(feeds.map(({ client }) => client));
    const given = facts.history.deliveries.filter((each) => clients.has(facts.on(each).client));
    const heard = new Set(given.map(({ payload }) => payload));
    const matches = matcherOf(feeds[0]!.filter);
    for (const message of facts.history.messages) {
      if (heard.has(message.id) || !matches(message.topic) || !isOwed(facts, feeds, message))
        continue;
      const evidence = [sent(message), `no member of ${group} got it`];
      yield { promise: "P8", rule: "loss", evidence, isOwed: true };
    }
    yield* checkShares(facts, feeds);
  }
}

/**
 * A clean member stores nothing, so after a dispatcher's death nobody knows whether it got a stored
 * message. Sending it again is the choice that loses nothing.
 */
function wasInDoubt(facts: Facts, earlier: Receipt, { message, atMs }: Receipt): boolean {
  const deaths = facts.deathsBetween(message.sentAtMs, atMs);
  return (
    !facts.on(earlier).isPersistent && deaths.some(({ process }) => process.startsWith("edge"))
  );
}

/**
 * A group is owed a message for as long as it has a member. One that left later is taken to have
 * outlasted the message if it got much newer ones, unless a crash may have held it for a lease.
 */
function isOwed(facts: Facts, feeds: Feed[], { sentAtMs, acknowledgedAtMs }: Message): boolean {
  if (acknowledgedAtMs === undefined) return false;
  const members = feeds.filter(({ grantedAtMs }) => grantedAtMs < sentAtMs);
  if (members.some(({ isPersistent, lasts }) => isPersistent || lasts)) return true;
  const heldUntilMs = acknowledgedAtMs + HELD_MS;
  const hasCrash = facts
    .deathsBetween(sentAtMs, heldUntilMs)
    .some(({ cause }) => cause !== "stopped");
  const outlasts = ({ receipts }: Feed) =>
    receipts.some(({ message }) => message.sentAtMs > heldUntilMs);
  return !hasCrash && members.some(outlasts);
}

/** While all is calm, round robin gives each member about the same. */
function* checkShares({ history: { calmUntilMs } }: Facts, feeds: Feed[]): Violations {
  const members = feeds.filter(({ grantedAtMs }) => grantedAtMs < calmUntilMs);
  const counts = members.map(
    ({ receipts }) => receipts.filter(({ message }) => message.sentAtMs < calmUntilMs).length,
  );
  const fairShare = counts.reduce((sum, count) => sum + count, 0) / members.length;
  if (counts.every((count) => count >= Math.floor(fairShare * FAIR_SHARE_MIN))) return;
  const evidence = members.map(({ session }, index) => `${session} got ${counts[index]} messages`);
  yield { promise: "P8", rule: "uneven shares", evidence };
}

import type { Message, QoS } from "@dunlin/protocol";
import type { Spans } from "@dunlin/telemetry";
import { FilterTrie, matches } from "@dunlin/topic";
import { WITHHELD_NAMED_MAX, type Drops } from "../observe/drops.ts";
import { TracedFanOut, traceUnnamedWithheld } from "../observe/traced-fan-out.ts";
import { ChangeLog } from "./change-log.ts";
import { byTarget, lowerQos, Recipient } from "./recipient.ts";
import type { LocalSubscription, Subscriber, Withheld } from "./subscriber.ts";
import type { CachedTopic, TopicCache } from "./topic-cache.ts";

/** Most filters have one subscription on an edge, and a Set costs more than that does. */
type Subscriptions = LocalSubscription | Set<LocalSubscription>;

/** An operator's watch. It sees what subscribers would, and is counted among them nowhere. */
export interface Tap {
  readonly tenant: string;
  readonly filter: string;
  onMessage(message: Message): void;
}

/** Filter → the subscriptions of this edge's own clients. */
export class LocalSubscribers {
  /** At most one for each of the admin API's streams. */
  readonly taps = new Set<Tap>();
  private readonly trie = new FilterTrie<Subscriptions>();
  private readonly changes = new ChangeLog();
  private sweptVersion = 0;
  private last:
    { only: Subscriptions; version: number; recipients: Recipient<Subscriber>[] } | undefined;

  constructor(
    private readonly cache: TopicCache,
    private readonly drops: Drops,
    private readonly spans: Spans,
    private readonly tracedDeliveriesMax: number,
  ) {}

  add(tenant: string, subscription: LocalSubscription): void {
    const { filter } = subscription;
    const present = this.trie.get(tenant, filter);
    if (present instanceof Set) present.add(subscription);
    else this.trie.set(tenant, filter, present ? new Set([present, subscription]) : subscription);
    this.changes.record([[tenant, filter]]);
  }

  remove(tenant: string, subscription: LocalSubscription): void {
    const present = this.trie.get(tenant, subscription.filter);
    if (present instanceof Set) present.delete(subscription);
    if (!(present instanceof Set) || present.size === 0)
      this.trie.delete(tenant, subscription.filter);
    this.changes.record([[tenant, subscription.filter]]);
  }

  /** Call periodically, so that cached topics do not keep departed clients in memory. */
  sweep(): void {
    if (this.sweptVersion === this.changes.version) return;
    this.changes.invalidateAll();
    this.cache.forgetSubscribers();
    this.sweptVersion = this.changes.version;
  }

  onRulesChanged(): void {
    this.changes.invalidateAll();
  }

  /** Returns how many here subscribe to the topic and may read it. */
  deliver(topic: CachedTopic, message: Message, publisherSession: string, nowMs: number): number {
    if (topic.subscribersVersion !== this.changes.version) this.refresh(topic);
    const { subscribers } = topic;
    const traced =
      message.trace === undefined
        ? undefined
        : new TracedFanOut(this.spans, message, this.tracedDeliveriesMax);
    for (let index = 0; index < subscribers.length; index++) {
      const recipient = subscribers[index]!;
      const { target } = recipient;
      const grant = recipient.grantFor(publisherSession);
      if (grant === undefined) {
        traced?.deliverTo(target, 0).onUnsent("no_local");
        continue;
      }
      const qos = lowerQos(message.qos, grant.qos);
      if (goesByInbox(target, qos)) {
        traced?.locate(target);
        continue;
      }
      const retain = message.retain && grant.retainAsPublished;
      const observer = traced?.deliverTo(target, qos);
      target.offer(message, qos, retain, grant.subscriptionIds, observer, nowMs);
    }
    if (topic.withheld !== undefined) this.withhold(topic, message, publisherSession, traced);
    traced?.end();
    if (this.taps.size > 0) this.showTaps(topic, message);
    return subscribers.length;
  }

  /** All here who subscribe to the topic, whether or not they may read it. */
  recipientsOf(tenant: string, topic: string): Recipient<Subscriber>[] {
    return recipientsOf(this.trie.match(tenant, topic));
  }

  /** Whether somebody here gets the topic's QoS 1 and 2 messages with no inbox. */
  hasLiveReader(topic: CachedTopic): boolean {
    if (topic.subscribersVersion !== this.changes.version) this.refresh(topic);
    return topic.subscribers.some((recipient) => !takesByInbox(recipient));
  }

  private showTaps({ tenant, name }: CachedTopic, message: Message): void {
    for (const tap of this.taps)
      if (tap.tenant === tenant && matches(tap.filter, name)) tap.onMessage(message);
  }

  /** What would have gone into an inbox is counted by the publisher's edge. */
  private withhold(
    topic: CachedTopic,
    message: Message,
    publisherSession: string,
    traced: TracedFanOut | undefined,
  ): void {
    const { named, otherCount, otherInboxCount } = topic.withheld!;
    for (const recipient of named) {
      const { target } = recipient;
      const grant = recipient.grantFor(publisherSession);
      const qos = lowerQos(message.qos, grant?.qos ?? 0);
      if (grant === undefined) traced?.deliverTo(target, qos).onUnsent("no_local");
      else if (goesByInbox(target, qos)) traced?.locate(target);
      else target.withhold(topic.name, traced?.deliverTo(target, qos));
    }
    const unnamedCount = otherCount - (message.qos === 0 ? 0 : otherInboxCount);
    this.drops.countUnnamed(topic.tenant, unnamedCount);
    traceUnnamedWithheld(this.spans, message, unnamedCount);
  }

  private refresh(topic: CachedTopic): void {
    if (this.changes.affects(topic.tenant, topic.name, topic.subscribersVersion)) this.match(topic);
    topic.subscribersVersion = this.changes.version;
  }

  private match(topic: CachedTopic): void {
    const { version } = this.changes;
    const matched = this.trie.match(topic.tenant, topic.name);
    // New topics tend to come in runs that match the same filter, and those share their recipients.
    const isAsLast =
      matched.length === 1 && matched[0] === this.last?.only && this.last?.version === version;
    const recipients = isAsLast ? this.last!.recipients : recipientsOf(matched);
    if (matched.length === 1 && !isAsLast) this.last = { only: matched[0]!, version, recipients };
    const mayRead = ({ target }: Recipient<Subscriber>): boolean => target.mayReceive(topic.name);
    const isForAll = recipients.every(mayRead);
    topic.subscribers = isForAll ? recipients : recipients.filter(mayRead);
    topic.withheld = isForAll
      ? undefined
      : withheldFrom(recipients.filter((each) => !mayRead(each)));
    this.cache.reweigh(topic);
  }
}

/** A persistent session gets QoS 1 and 2 from its inbox, where the publisher's edge puts them. */
export function goesByInbox({ isPersistent }: Subscriber, qos: QoS): boolean {
  return qos > 0 && isPersistent;
}

function takesByInbox({ target, grant }: Recipient<Subscriber>): boolean {
  return goesByInbox(target, grant.qos);
}

function withheldFrom(denied: Recipient<Subscriber>[]): Withheld {
  const others = denied.slice(WITHHELD_NAMED_MAX);
  return {
    named: denied.slice(0, WITHHELD_NAMED_MAX),
    otherCount: others.length,
    otherInboxCount: others.filter(takesByInbox).length,
  };
}

function bySubscriber(matched: Subscriptions[]): Map<Subscriber, LocalSubscription[]> {
  const all: LocalSubscription[] = [];
  for (const each of matched) {
    if (each instanceof Set) for (const subscription of each) all.push(subscription);
    else all.push(each);
  }
  return byTarget(all, ({ subscriber }) => subscriber);
}

function recipientsOf(matched: Subscriptions[]): Recipient<Subscriber>[] {
  if (matched.length === 0) return [];
  return Array.from(
    bySubscriber(matched),
    ([target, own]) => new Recipient(target, target.sessionKey, own),
  );
}

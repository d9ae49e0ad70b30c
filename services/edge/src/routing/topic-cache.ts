import type { Waiter } from "@dunlin/runtime";
import { BLOOM_NAMES_MAX, BloomFilter } from "./bloom-filter.ts";
import type { Recipient } from "./recipient.ts";
import type { Route } from "./route.ts";
import type { Subscriber, Withheld } from "./subscriber.ts";

const TOPIC_BYTES = 500;
const RECIPIENT_BYTES = 200;
const NOBODY: readonly never[] = [];

export interface ConnectorTarget {
  readonly name: string;
  /** Of its inbox. */
  readonly key: string;
}

/** A topic's route and local subscribers. Both are versioned, so it stays usable after eviction. */
export class CachedTopic {
  route: Route | undefined;
  routeVersion = 0;
  /** Until it has had a route that held. Only then may it take its pattern's. */
  isNew = true;
  /** Set while a lookup is under way. */
  waiters: Waiter[] | undefined;
  subscribers: readonly Recipient<Subscriber>[] = NOBODY;
  withheld: Withheld | undefined;
  subscribersVersion = -1;
  connectors: readonly ConnectorTarget[] = NOBODY;
  connectorsVersion = -1;
  generation = -1;
  countedBytes = 0;

  constructor(
    readonly tenant: string,
    readonly name: string,
  ) {}
}

/** Bounded by two generations: when the newer is full, the older is dropped whole. */
export class TopicCache {
  private recent = new Map<string, Map<string, CachedTopic>>();
  private older = new Map<string, Map<string, CachedTopic>>();
  private recentBytes = 0;
  private generation = 0;
  /** Has every cached topic, and others seen lately. Made when the cache first fills. */
  private seen: BloomFilter | undefined;
  private seenCountMax = 0;
  /** Messages come in runs on one topic, and the parser gives a run the very same string. */
  private last = new CachedTopic("", "");

  constructor(private readonly bytesMax: number) {}

  get(tenant: string, name: string): CachedTopic {
    if (this.last.name === name && this.last.tenant === tenant) return this.last;
    if (this.isFirstUse(name)) return (this.last = new CachedTopic(tenant, name));
    return (this.last = this.recent.get(tenant)?.get(name) ?? this.admit(tenant, name));
  }

  /** Recounts a topic's memory. Call when its route or subscribers have been replaced. */
  reweigh(topic: CachedTopic): void {
    if (topic.generation !== this.generation) return;
    const recipients = topic.subscribers.length + (topic.route?.inboxes.length ?? 0);
    const bytes = TOPIC_BYTES + topic.name.length * 2 + recipients * RECIPIENT_BYTES;
    this.recentBytes += bytes - topic.countedBytes;
    topic.countedBytes = bytes;
    if (this.recentBytes <= this.bytesMax / 2) return;
    this.older = this.recent;
    this.recent = new Map();
    this.recentBytes = 0;
    this.generation++;
    if (this.seen === undefined) this.renewSeen();
  }

  /** Lists of subscribers may hold on to clients that have left. */
  forgetSubscribers(): void {
    for (const topic of [this.last, ...this.all()]) {
      topic.subscribers = NOBODY;
      topic.withheld = undefined;
    }
  }

  private *all(): Generator<CachedTopic> {
    for (const topics of [...this.recent.values(), ...this.older.values()]) yield* topics.values();
  }

  /**
   * A full cache takes a topic only at its second use. Topics that are used once, such as those of
   * replies, would push out the rest, and keeping them costs more than looking them up.
   */
  private isFirstUse(name: string): boolean {
    if (this.seen === undefined) return false;
    if (this.seen.count >= this.seenCountMax) this.renewSeen();
    return this.seen.add(name);
  }

  private renewSeen(): void {
    this.seen = new BloomFilter();
    for (const { name } of this.all()) this.seen.add(name);
    this.seenCountMax = this.seen.count + BLOOM_NAMES_MAX;
  }

  private admit(tenant: string, name: string): CachedTopic {
    const topic = this.older.get(tenant)?.get(name) ?? new CachedTopic(tenant, name);
    let topics = this.recent.get(tenant);
    if (topics === undefined) this.recent.set(tenant, (topics = new Map<string, CachedTopic>()));
    topics.set(name, topic);
    topic.generation = this.generation;
    topic.countedBytes = 0;
    this.reweigh(topic);
    return topic;
  }
}

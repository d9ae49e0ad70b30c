import type { Waiter } from "@dunlin/runtime";
import type { Span, Spans } from "@dunlin/telemetry";
import { hasWildcard } from "@dunlin/topic";
import type { ScopedFilter, Targets } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import { Attribute } from "../observe/attributes.ts";
import { ChangeLog } from "./change-log.ts";
import type { Matchers } from "./matchers.ts";
import { PatternRoutes } from "./pattern-routes.ts";
import { RouteBuilder, type Route } from "./route.ts";
import type { CachedTopic, TopicCache } from "./topic-cache.ts";

/** Reading, building and first using a route this large each take long, so others are served in between. */
const LARGE_ROUTE_INBOXES = 2000;
const LARGE_ROUTE_PAUSE_MS = 10;
/** One new topic in this many is looked up again, for its pattern. So the busiest are soon known. */
export const PATTERN_ONE_IN = 8;
const PATTERNS_AT_ONCE_MAX = 256;

/** Fills the cache with routes from the matchers, and keeps stale routes from being used. */
export class Lookups {
  hits = 0;
  missCount = 0;
  private readonly waitSpans = new Map<CachedTopic, Span[]>();
  private readonly changes = new ChangeLog();
  private patterns = new PatternRoutes();
  private newTopicCount = 0;
  private isLookingUpPatterns = false;
  private misses: CachedTopic[] = [];
  private readonly repeats = new Set<Promise<void>>();

  constructor(
    private readonly cluster: Cluster,
    private readonly spans: Spans,
    private readonly matchers: Pick<Matchers, "lookUp" | "lookUpPatterns">,
    private readonly cache: TopicCache,
    private readonly onChange: (tenant: string, filter: string) => void,
    /** Resolves once the rights of their stored subscribers are known. */
    private readonly prepare?: (filters: Iterable<Targets>) => Promise<unknown>,
  ) {
    cluster.mesh.serve({ invalidate: (filters) => this.invalidate(filters) });
    // A dead edge announces nothing, and every new topic would wait for a group that ended with it.
    cluster.membership.onEdgeLoss(() => (this.patterns = new PatternRoutes()));
  }

  /** Call as a message arrives, so that the misses of many go out together. */
  prefetch(topic: CachedTopic): void {
    if (this.routeOf(topic, undefined) !== undefined) this.hits++;
  }

  /** Adds a span for the wait, if any, for this topic's route. */
  trace(topic: CachedTopic, parent: Span): void {
    const isCached = this.routeOf(topic, undefined) !== undefined;
    const span = this.spans.begin(parent.trace, "lookup", "client", {
      [Attribute.isCached]: isCached,
    });
    if (isCached) span.end();
    else this.waitSpans.set(topic, [...(this.waitSpans.get(topic) ?? []), span]);
  }

  /** The topic's route, if known. If not, it is looked up, and the waiter is then resumed. */
  routeOf(topic: CachedTopic, waiter: Waiter | undefined): Route | undefined {
    if (topic.route !== undefined && topic.routeVersion === this.changes.version)
      return topic.route;
    if (this.revalidate(topic) || this.takePatternRoute(topic)) return topic.route;
    if (topic.waiters === undefined) {
      topic.waiters = [];
      if (this.misses.push(topic) === 1) this.cluster.scope.clock.nextTurn(this.lookUpMisses);
    }
    if (waiter !== undefined && topic.waiters.at(-1) !== waiter) topic.waiters.push(waiter);
    return undefined;
  }

  private readonly lookUpMisses = (): void =>
    this.cluster.scope.spawn(this.lookUp(this.misses.splice(0)));

  /** Only for a new topic: the router drops a route that it finds stale, to have the matchers asked. */
  private takePatternRoute(topic: CachedTopic): boolean {
    if (!topic.isNew || topic.waiters !== undefined) return false;
    const found = this.patterns.find(topic.tenant, topic.name);
    if (found === undefined) return false;
    topic.route = found.route;
    topic.routeVersion = found.version;
    if (!this.revalidate(topic)) return false;
    topic.isNew = false;
    this.cache.reweigh(topic);
    return true;
  }

  private revalidate(topic: CachedTopic): boolean {
    if (topic.route === undefined) return false;
    if (this.changes.affects(topic.tenant, topic.name, topic.routeVersion)) topic.route = undefined;
    topic.routeVersion = this.changes.version;
    return topic.route !== undefined;
  }

  private async lookUp(topics: CachedTopic[]): Promise<void> {
    const { version } = this.changes;
    this.missCount += topics.length;
    const spans =
      this.waitSpans.size === 0 ? [] : topics.flatMap((each) => this.waitSpans.get(each) ?? []);
    const traces = spans.map(({ trace }) => trace);
    const answers = await this.matchers.lookUp(topics, traces);
    if (this.prepare) await this.prepare(new Set(answers.flat()));
    const isLarge = answers.some((filters) => filters.some(hasManyInboxes));
    if (isLarge) await this.cluster.scope.sleep(LARGE_ROUTE_PAUSE_MS);
    else this.samplePatterns(topics);
    const builder = new RouteBuilder();
    const stale: CachedTopic[] = [];
    const waiters = new Set<Waiter>();
    topics.forEach((topic, index) => {
      topic.route = builder.routeFor(answers[index]!, this.cluster);
      topic.routeVersion = version;
      if (!this.revalidate(topic)) return void stale.push(topic);
      topic.isNew = false;
      this.cache.reweigh(topic);
      for (const waiter of topic.waiters!) waiters.add(waiter);
      topic.waiters = undefined;
      if (this.waitSpans.size > 0) this.endSpans(topic);
    });
    if (stale.length > 0) {
      const repeat = this.lookUp(stale).finally(() => this.repeats.delete(repeat));
      this.repeats.add(repeat);
      this.cluster.scope.spawn(repeat);
    }
    if (isLarge) await this.cluster.scope.sleep(LARGE_ROUTE_PAUSE_MS);
    for (const waiter of waiters) waiter.resume();
  }

  private samplePatterns(topics: CachedTopic[]): void {
    if (this.isLookingUpPatterns) return;
    const samples = topics.filter(
      ({ isNew }) => isNew && ++this.newTopicCount % PATTERN_ONE_IN === 0,
    );
    if (samples.length === 0) return;
    this.cluster.scope.spawn(this.lookUpPatterns(samples.slice(0, PATTERNS_AT_ONCE_MAX)));
  }

  /** This needs every matcher, so no message waits for it. */
  private async lookUpPatterns(topics: CachedTopic[]): Promise<void> {
    const { version } = this.changes;
    const { patterns } = this; // not those that follow an edge's loss meanwhile
    this.isLookingUpPatterns = true;
    const answers = await this.matchers.lookUpPatterns(topics);
    if (this.prepare) await this.prepare(new Set(answers.flatMap(([, filters]) => filters)));
    this.isLookingUpPatterns = false;
    const builder = new RouteBuilder();
    answers.forEach(([pattern, filters], at) => {
      if (!hasWildcard(pattern)) return;
      const route = builder.routeFor(filters, this.cluster);
      patterns.add(topics[at]!.tenant, pattern, { route, version });
    });
  }

  private endSpans(topic: CachedTopic): void {
    for (const span of this.waitSpans.get(topic) ?? []) span.end();
    this.waitSpans.delete(topic);
  }

  private async invalidate(filters: ScopedFilter[]): Promise<null> {
    // Wait for repeated lookups, or a storm of SUBSCRIBEs could keep invalidating their answers.
    while (this.repeats.size > 0) await Promise.all(this.repeats);
    this.changes.record(filters);
    for (const [tenant, filter] of filters) this.onChange(tenant, filter);
    return null;
  }
}

function hasManyInboxes({ inboxes }: Targets): boolean {
  return inboxes !== undefined && inboxes.length >= LARGE_ROUTE_INBOXES;
}

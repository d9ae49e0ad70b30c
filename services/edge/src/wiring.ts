import type { Duplex } from "node:stream";
import type { Identity } from "@dunlin/access";
import { Outcome, type Link, type Member, type RoleWork, type Traffic } from "@dunlin/cluster";
import type { Message, ReasonCode, StreamLimits } from "@dunlin/protocol";
import { KeyedMutex, Limiter, RateLimiters } from "@dunlin/runtime";
import { openStore, Quota, type Store } from "@dunlin/store";
import type { Metric } from "@dunlin/telemetry";
import { DRAINING, type Draining } from "@dunlin/wire";
import { edgeMetrics } from "./admin/metrics.ts";
import { Operations } from "./admin/operations.ts";
import { Budget } from "./delivery/budget.ts";
import { Inboxes } from "./delivery/inboxes.ts";
import { Transfers } from "./delivery/transfers.ts";
import { Directory } from "./groups/directory.ts";
import { Members } from "./groups/members.ts";
import type { Peer } from "./mqtt/admit.ts";
import { Connection } from "./mqtt/connection.ts";
import { Connections } from "./mqtt/connections.ts";
import { Denials } from "./observe/denials.ts";
import { Drops } from "./observe/drops.ts";
import { History } from "./observe/history.ts";
import { Tracer } from "./observe/tracer.ts";
import type { EdgeLimits, EdgeOptions } from "./options.ts";
import { Origins } from "./publish/origins.ts";
import { publishFor, publishOwn, type Published } from "./publish/publisher.ts";
import { Router } from "./publish/router.ts";
import { StoredReaders } from "./publish/stored-readers.ts";
import { Announcer } from "./routing/announcer.ts";
import { LocalSubscribers } from "./routing/local-subscribers.ts";
import { Lookups } from "./routing/lookups.ts";
import { Matchers } from "./routing/matchers.ts";
import { isSubscribed, tap } from "./routing/taps.ts";
import { TopicCache } from "./routing/topic-cache.ts";
import { discardInbox } from "./session/discard.ts";
import { Presence } from "./session/presence.ts";
import { SessionStore } from "./session/session-store.ts";
import { Tenants } from "./tenants/tenants.ts";

/** What storing a message can add to its packet: a topic that came as an alias, and our fields. */
const STORAGE_MARGIN_BYTES = 128 * 1024;
const REPLAY_PAGES_AT_ONCE = 32;
const SWEEP_MS = 2000;

/** The parts of an edge that all its connections share, for one stay in the cluster. */
export class Broker implements RoleWork, Traffic {
  readonly limits: EdgeLimits;
  readonly streamLimits: StreamLimits;
  readonly store: Store;
  readonly quota: Quota;
  readonly tenants: Tenants;
  readonly readers: StoredReaders;
  readonly history = new History();
  readonly drops: Drops;
  readonly denials: Denials;
  readonly tracer: Tracer;
  readonly presence = new Presence(this);
  readonly paces: RateLimiters;
  readonly connections: Connections;
  readonly budget: Budget;
  readonly transfers: Transfers;
  readonly matchers: Matchers;
  readonly announcer: Announcer;
  readonly topics: TopicCache;
  readonly lookups: Lookups;
  readonly local: LocalSubscribers;
  readonly inboxes: Inboxes;
  readonly directory: Directory;
  readonly members: Members;
  readonly router: Router;
  readonly sessions: SessionStore;
  readonly operations: Operations;
  readonly origins = new Origins();
  /** Orders the changes to each subscription. */
  readonly lanes = new KeyedMutex();
  readonly replayLimiter = new Limiter(REPLAY_PAGES_AT_ONCE);
  /** What all clients have sent that is not yet settled. */
  heldBytes = 0;
  private isDraining = false;
  private isStopping = false;
  private readonly chores = new Set<Promise<unknown>>();

  constructor(
    readonly node: Member,
    readonly options: EdgeOptions,
  ) {
    const limits = (this.limits = options.limits);
    const { payloadBytesMax } = node.transport;
    const storableBytes = payloadBytesMax - Math.min(STORAGE_MARGIN_BYTES, payloadBytesMax / 4);
    const packetBytesMax = Math.min(limits.packetBytesMax, Math.floor(storableBytes));
    if (packetBytesMax < limits.packetBytesMax) {
      node.log.info({ packetBytesMax }, "packet size is limited by NATS's max_payload");
    }
    this.streamLimits = { ...limits, packetBytesMax };
    this.store = openStore(node.storage);
    this.quota = new Quota(
      node.scope,
      node.storage.capacity,
      [this.store.inboxes, this.store.retained.bucket],
      limits.storeBytesMax,
    );
    this.tenants = new Tenants(node, options.access);
    this.drops = new Drops(node.scope, this.tenants, this.history);
    this.denials = new Denials(node.scope);
    this.readers = new StoredReaders(options.access, this.drops, this.denials);
    this.tracer = new Tracer(this);
    this.paces = new RateLimiters(limits);
    this.connections = new Connections(node.scope, limits, options.drain.connectionsPerSecond);
    this.budget = new Budget(limits.outboxBudgetBytes);
    this.transfers = new Transfers(limits.outboxBudgetBytes);
    this.matchers = new Matchers(node);
    this.announcer = new Announcer(node, this.matchers);
    this.topics = new TopicCache(limits.routeCacheBytesMax);
    this.lookups = new Lookups(node, this.matchers, this.topics, (tenant, filter) =>
      this.presence.onRouteChange(tenant, filter),
    );
    const { deliveriesMax } = options.tracing;
    this.local = new LocalSubscribers(this.topics, this.drops, node.spans, deliveriesMax);
    this.inboxes = new Inboxes(this);
    this.directory = new Directory(this);
    this.members = new Members(this);
    this.router = new Router(
      this.lookups,
      this.local,
      this.inboxes.writer,
      this.directory,
      this.readers,
      node.spans,
      deliveriesMax,
    );
    this.sessions = new SessionStore(this);
    this.operations = new Operations(this);

    node.scope.onEnd(options.access.onRulesChanged(() => this.onRulesChanged()));
    node.scope.every(SWEEP_MS, () => this.local.sweep());
    node.mesh.traffic = this;
    node.mesh.serve({
      tendSession: (request) => this.chore(() => this.sessions.tend(request)),
      discardInbox: (inbox) => this.chore(() => discardInbox(this, inbox)),
      tendGroup: (name) => this.chore(() => this.directory.find(name)),
    });
  }

  get packetBytesMax(): number {
    return this.streamLimits.packetBytesMax;
  }

  isReady(): boolean {
    return this.node.membership.roster.matchers.length > 0;
  }

  metrics(): Metric[] {
    return edgeMetrics(this);
  }

  accept(socket: Duplex, peer: Peer): void {
    if (this.isStopping || this.connections.isSwamped) socket.destroy();
    else new Connection(this, socket, peer);
  }

  async publishFor(identity: Identity, message: Message, traceparent?: string): Promise<Published> {
    if (this.isStopping) return "unavailable";
    const interrupted = this.node.scope.race(publishFor(this, identity, message, traceparent));
    return (await this.track(interrupted)) ?? "unavailable";
  }

  publishOwn(tenant: string, message: Message): Promise<ReasonCode> {
    return publishOwn(this, tenant, message);
  }

  isSubscribed(tenant: string, topic: string): Promise<boolean> {
    return isSubscribed(this, tenant, topic);
  }

  listen(
    tenant: string,
    filter: string,
    onMessage: (message: Message) => void,
  ): Promise<() => void> {
    return tap(this, tenant, filter, onMessage);
  }

  rebalance(count: number, perSecond: number): Promise<number> {
    return this.connections.shed(count, perSecond);
  }

  windDownMs(): number {
    const { delayMs, connectionsPerSecond } = this.options.drain;
    return delayMs + (this.connections.count * 1000) / connectionsPerSecond;
  }

  async windDown(): Promise<void> {
    const { delayMs, connectionsPerSecond } = this.options.drain;
    this.isDraining = true;
    // A load balancer goes on sending clients until it has seen readiness fail.
    if (delayMs > 0) await this.node.scope.sleep(delayMs);
    this.isStopping = true;
    await this.connections.closeAll(connectionsPerSecond);
    await Promise.allSettled(this.chores);
    await this.directory.handOverAll();
  }

  onPublish(tenant: string, message: Message, nowMs: number): void {
    const span =
      message.trace === undefined
        ? undefined
        : this.node.spans.begin(message.trace, "forward", "consumer");
    if (span !== undefined) message.trace = span.trace;
    this.local.deliver(this.topics.get(tenant, message.topic), message, "", nowMs);
    span?.end();
  }

  onShare(from: Link, requestId: number, group: string, publisher: number, message: Message): void {
    const dispatcher = this.directory.dispatchers.get(group);
    from.report(requestId, dispatcher?.onShare(publisher, message) ?? Outcome.Gone);
  }

  onAssign(from: Link, requestId: number, member: number, message: Message, nowMs: number): void {
    this.members.onAssign(member, message, (outcome) => from.report(requestId, outcome), nowMs);
  }

  onInboxAssign(
    from: Link,
    requestId: number,
    member: number,
    revision: number,
    untilFinished: boolean,
  ): void {
    this.members.onInboxAssign(member, revision, untilFinished, (outcome) =>
      from.report(requestId, outcome),
    );
  }

  /** Work that a matcher asks for. If we decline, it asks another edge. */
  private async chore(work: () => Promise<unknown>): Promise<null | Draining> {
    if (this.isDraining) return DRAINING;
    await this.track(work());
    return null;
  }

  /** Has the work finish before this edge leaves. */
  private track<T>(work: Promise<T>): Promise<T> {
    this.chores.add(work);
    return work.finally(() => this.chores.delete(work));
  }

  private onRulesChanged(): void {
    this.tenants.reload();
    this.readers.reload();
    for (const client of this.connections.clients.values()) client.onRulesChanged();
    for (const dispatcher of this.directory.dispatchers.values()) dispatcher.onRulesChanged();
    this.local.onRulesChanged();
    this.connections.recheckCredentials();
  }
}

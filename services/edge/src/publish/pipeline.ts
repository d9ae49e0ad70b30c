import type { Membership } from "@dunlin/cluster";
import { ReasonCode, type Message } from "@dunlin/protocol";
import { deferred, type Deferred, type RateLimiter, type Scope } from "@dunlin/runtime";
import { StoreRefusal } from "@dunlin/store";
import { TenantRefusal } from "../journal/retained.ts";
import type { Stats } from "../observe/stats.ts";
import type { Sender, Tracer } from "../observe/tracer.ts";
import type { Lookups } from "../routing/lookups.ts";
import type { TopicCache } from "../routing/topic-cache.ts";
import type { Tenant } from "../tenants/tenants.ts";
import { GroupPlaces } from "./group-places.ts";
import { LinkedQueue } from "./linked-queue.ts";
import type { LiveReaders } from "./live-readers.ts";
import { Publication, type PublicationOwner } from "./publication.ts";
import type { Retainer } from "./retainer.ts";
import type { RoutedSender, Router } from "./router.ts";
import { UsedLinks } from "./used-links.ts";

/** What a held message or request costs besides its own bytes. */
const ITEM_BYTES = 256;
/** Past this, a client's socket is paused. Until then its acknowledgements and pings are read. */
const HELD_BYTES_MAX = 1024 * 1024;
/** The same, while all clients together hold more than the edge's budget. */
const HELD_BYTES_MAX_OVER_BUDGET = 16 * 1024;

/** A SUBSCRIBE or UNSUBSCRIBE. It runs after the messages before it, and before those after it. */
export interface PipelineRequest {
  readonly bytes: number;
  run(): Promise<void>;
}

type Item = Publication | { readonly request: PipelineRequest; next: unknown };

export interface PipelineDeps {
  readonly scope: Scope;
  readonly lease: Pick<Membership, "hasLease" | "whenLeased">;
  readonly topics: Pick<TopicCache, "get">;
  readonly lookups: Pick<Lookups, "prefetch" | "trace">;
  readonly tracer: Pick<Tracer, "isActive" | "begin">;
  readonly retainer: Pick<Retainer, "store">;
  readonly router: Pick<Router, "route" | "isTimingDue" | "latency">;
  readonly liveReaders: Pick<LiveReaders, "exist">;
  /** What all of the edge's pipelines hold together. */
  readonly unsettled: { bytes: number; readonly bytesMax: number };
}

export interface PipelineOwner {
  readonly mayResend?: boolean;
  /** A refusal ends its connection, and it then sends that message and all later ones again. */
  readonly resendsRefused?: boolean;
  /** Stores a QoS 2 message's origin, if the session is stored. Routing waits for it. */
  saveOrigin?(): Promise<unknown> | undefined;
  /** Every recipient has the message, or it is refused. Called in the order of arrival. */
  onSettled(publication: Publication): void;
  /** What the pipeline holds has changed. */
  onProgress?(): void;
  onError(error: unknown): void;
  /** Routing threw, and the pipeline has stopped for good. Without this, the throw goes on up. */
  onAborted?(error: unknown): void;
}

/**
 * The one publish path, for MQTT, HTTP, wills and events. It prepares, routes and acknowledges one
 * sender's messages in order, whatever each waits for (P4). Other senders do not wait.
 */
export class Pipeline implements RoutedSender, PublicationOwner {
  readonly sessionKey: string;
  readonly hash: number;
  readonly stats: Stats;
  readonly usedLinks = new UsedLinks();
  readonly groupPlaces = new GroupPlaces();
  private readonly unrouted = new LinkedQueue<Item>();
  /** The first in `unrouted` that has not begun its preparation. */
  private unprepared: Item | undefined;
  private readonly unsettled = new LinkedQueue<Publication>();
  private runningRequests = 0;
  private heldBytes = 0;
  private countedBytes = 0;
  /** The time that the rate limits have reserved for the next message, or 0. */
  private allowedAtMs = 0;
  /** One message at a time is timed, which keeps the clock off the path of the rest. */
  private timed: Publication | undefined;
  private timedSinceMs = 0;
  private isResumeDue = false;
  private isAsleep = false;
  private ignoresRates = false;
  private refusesAll = false;
  private emptied: Deferred<void> | undefined;

  constructor(
    private readonly deps: PipelineDeps,
    private readonly owner: PipelineOwner,
    readonly sender: Sender,
    private readonly tenant: Pick<Tenant, "stats" | "rateLimiter">,
    public rateLimiter?: RateLimiter,
  ) {
    this.sessionKey = sender.sessionKey;
    // A session's key is already a hash.
    this.hash = Buffer.from(sender.sessionKey, "base64url").readUInt32BE() >>> 2;
    this.stats = tenant.stats;
  }

  get mayResend(): boolean {
    return this.owner.mayResend === true;
  }

  get isEmpty(): boolean {
    return this.heldBytes === 0;
  }

  get isFull(): boolean {
    const isOverBudget = this.deps.unsettled.bytes > this.deps.unsettled.bytesMax;
    return this.heldBytes > (isOverBudget ? HELD_BYTES_MAX_OVER_BUDGET : HELD_BYTES_MAX);
  }

  /** The caller may still refuse it, or give it an origin, before it adds it. */
  createPublication(message: Message, packetId: number): Publication {
    const topic = this.deps.topics.get(this.sender.tenant, message.topic);
    return new Publication(topic, message, packetId, this);
  }

  /** Nothing moves until `resume`, so that a whole chunk of packets is handled in one go. */
  add(publication: Publication, traceparent?: string): void {
    const { tracer, router, scope } = this.deps;
    if (tracer.isActive && !publication.isRepeat) {
      publication.span = tracer.begin(this.sender, publication.message, traceparent);
    }
    this.enqueue(publication, publication.message.size);
    if (this.timed === undefined && router.isTimingDue()) {
      this.timed = publication;
      this.timedSinceMs = scope.clock.monotonicMs();
    }
  }

  addRequest(request: PipelineRequest): void {
    this.enqueue({ request, next: undefined }, request.bytes);
  }

  resume(nowMs?: number): void {
    if (this.heldBytes === 0) return;
    try {
      if (this.deps.lease.hasLease()) this.advance(nowMs ?? this.deps.scope.clock.nowMs());
      else this.sleep("until-leased");
    } catch (error) {
      if (this.owner.onAborted === undefined) throw error;
      this.owner.onAborted(error);
      this.heldBytes = 0; // frees its share of the budget, and keeps it from routing again
    }
    this.updateBudget();
  }

  resumeSoon(): void {
    if (this.isResumeDue) return;
    this.isResumeDue = true;
    queueMicrotask(() => {
      this.isResumeDue = false;
      this.resume();
    });
  }

  /** Nothing may be stored ahead of the refused message's resend (P4). */
  onOverQuota(): void {
    this.refusesAll ||= this.owner.resendsRefused === true;
  }

  findLiveReader(publication: Publication): void {
    const found = this.deps.liveReaders.exist(publication.hold().topic);
    const noted = found.then((exists) => (publication.isTaken ||= exists));
    this.deps.scope.spawn(noted.finally(() => publication.release()));
  }

  /** For a connection that has ended. Resolves when all that it sent has arrived. */
  async drained(): Promise<void> {
    if (this.heldBytes > 0) {
      // The will and the next connection wait for this, so skip the rate limits and charge the next
      // connection instead. Not if they are still overdrawn from the last time.
      const nowMs = this.deps.scope.clock.monotonicMs();
      const limiters = [this.rateLimiter, this.tenant.rateLimiter];
      this.ignoresRates = limiters.every((each) => nowMs >= (each?.overdrawnUntilMs ?? 0));
      this.emptied = deferred();
      this.resumeSoon();
      await this.emptied.promise;
    }
    await this.usedLinks.received();
  }

  private enqueue(item: Item, bytes: number): void {
    this.unrouted.push(item);
    this.unprepared ??= item;
    this.heldBytes += ITEM_BYTES + bytes;
  }

  private advance(nowMs: number): void {
    if (this.runningRequests === 0) {
      this.prepareAll();
      this.routeAll(nowMs);
    }
    this.startRequests();
    for (let next; (next = this.unsettled.first) !== undefined && next.holds === 0;) {
      this.unsettled.shift();
      this.settle(next);
      if (next.message.qos > 0) this.owner.onSettled(next);
    }
  }

  private prepareAll(): void {
    for (let next; (next = this.unprepared) instanceof Publication;) {
      if (this.mustWait(next)) return;
      this.unprepared = next.next as Item | undefined;
      if (next.isRepeat || next.isRefused) continue;
      this.deps.lookups.prefetch(next.topic);
      if (next.span !== undefined) this.deps.lookups.trace(next.topic, next.span);
      if (next.message.qos === 2 || next.message.retain) this.prepare(next);
    }
  }

  private mustWait({ message }: Publication): boolean {
    const { rateLimiter } = this.tenant;
    if (this.rateLimiter === undefined && rateLimiter === undefined) return false;
    const nowMs = this.deps.scope.clock.monotonicMs();
    if (this.ignoresRates) {
      for (const each of [this.rateLimiter, rateLimiter]) {
        if (each !== undefined) each.overdrawnUntilMs = nowMs + each.reserve(message.size, nowMs);
      }
      return false;
    }
    this.allowedAtMs ||=
      nowMs +
      Math.max(
        this.rateLimiter?.reserve(message.size, nowMs) ?? 0,
        rateLimiter?.reserve(message.size, nowMs) ?? 0,
      );
    const delayMs = this.allowedAtMs - nowMs;
    if (delayMs > 0) this.sleep(delayMs);
    else this.allowedAtMs = 0;
    return delayMs > 0;
  }

  private settle(publication: Publication): void {
    this.heldBytes -= ITEM_BYTES + publication.message.size;
    if (publication.span !== undefined) publication.endSpan(publication.span);
    if (publication !== this.timed) return;
    this.timed = undefined;
    const { router, scope } = this.deps;
    router.latency.observe((scope.clock.monotonicMs() - this.timedSinceMs) / 1000);
  }

  private prepare(publication: Publication): void {
    const saved = publication.origin === undefined ? undefined : this.owner.saveOrigin?.();
    const { retain } = publication.message;
    const work = retain
      ? Promise.all([saved, this.deps.retainer.store(this.sender, publication)])
      : saved;
    if (work === undefined) return;
    publication.hold();
    work.then(
      () => publication.release(),
      (error: unknown) => {
        if (!(error instanceof StoreRefusal)) this.owner.onError(error);
        publication.isOverTenantLimit = error instanceof TenantRefusal;
        publication.refuse(ReasonCode.QuotaExceeded);
        publication.release();
      },
    );
  }

  private routeAll(nowMs: number): void {
    const { router } = this.deps;
    while (this.unrouted.first !== this.unprepared) {
      const next = this.unrouted.first as Publication;
      if (next.holds > 0) return;
      if (this.refusesAll && next.message.qos > 0 && !next.isRepeat && !next.isRefused)
        next.refuse(ReasonCode.QuotaExceeded);
      const isDue = !next.isRepeat && !next.isRefused;
      if (isDue && !router.route(this, next, nowMs)) return;
      this.unrouted.shift();
      // At QoS 0, only a connector's inbox holds it.
      if (next.message.qos > 0 || next.holds > 0) this.unsettled.push(next);
      else this.settle(next);
    }
  }

  private startRequests(): void {
    for (let next; (next = this.unrouted.first) && !(next instanceof Publication);) {
      this.unrouted.shift();
      this.unprepared = this.unrouted.first;
      this.runningRequests++;
      void this.runRequest(next.request);
    }
  }

  private async runRequest(request: PipelineRequest): Promise<void> {
    await request.run().catch((error: unknown) => this.owner.onError(error));
    this.runningRequests--;
    this.heldBytes -= ITEM_BYTES + request.bytes;
    this.updateBudget();
    this.resumeSoon();
  }

  private updateBudget(): void {
    this.deps.unsettled.bytes += this.heldBytes - this.countedBytes;
    this.countedBytes = this.heldBytes;
    if (this.heldBytes === 0) this.emptied?.resolve();
    this.owner.onProgress?.();
  }

  private sleep(ms: number | "until-leased"): void {
    if (this.isAsleep) return;
    this.isAsleep = true;
    const { scope, lease } = this.deps;
    const awake = (ms === "until-leased" ? lease.whenLeased() : scope.sleep(ms)).then(() => {
      this.isAsleep = false;
      this.resume();
    });
    scope.spawn(awake);
  }
}

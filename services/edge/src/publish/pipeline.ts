import { ReasonCode } from "@dunlin/protocol";
import { deferred, Queue, type Deferred, type RateLimiter } from "@dunlin/runtime";
import { StoreRefusal } from "@dunlin/store";
import type { Stats } from "../observe/stats.ts";
import type { Tenant } from "../tenants/tenants.ts";
import type { Broker } from "../wiring.ts";
import { Publication } from "./publication.ts";
import type { Publisher } from "./router.ts";
import { UsedLinks } from "./used-links.ts";

/** What a held message or request costs besides its own bytes. */
const ITEM_BYTES = 256;
/** Past this, a client's socket is paused. Until then its acknowledgements and pings are read. */
const HELD_BYTES_MAX = 1024 * 1024;
/** The same, while all clients together hold more than the edge's budget. */
const HELD_BYTES_MAX_WHEN_SHORT = 16 * 1024;

/** A SUBSCRIBE or UNSUBSCRIBE. It runs after the messages before it, and before those after it. */
export interface PipelineRequest {
  readonly bytes: number;
  run(): Promise<void>;
}

export interface PipelineOwner {
  readonly session: string;
  readonly hash: number;
  /** Work that must end before the message is routed. */
  prepare(publication: Publication): Promise<unknown> | undefined;
  /** Every recipient has the message, or it is refused. Called in the order of arrival. */
  onSettled(publication: Publication): void;
  onProgress(): void;
  onError(error: unknown): void;
}

/**
 * One client's messages, which are prepared, routed and settled in the order sent, whatever each
 * waits for: a lookup, a write, credit (P4). Other clients do not wait.
 */
export class Pipeline implements Publisher {
  readonly session: string;
  readonly hash: number;
  readonly stats: Stats;
  readonly usedLinks = new UsedLinks();
  private readonly unrouted = new Queue<Publication | PipelineRequest>();
  /** How many at the head of `unrouted` have begun their preparation. */
  private preparedCount = 0;
  private readonly unsettled = new Queue<Publication>();
  private runningRequests = 0;
  private heldBytes = 0;
  private countedBytes = 0;
  private readonly pace: RateLimiter | undefined;
  /** When the next message may go on, once a rate limit has given it a turn. */
  private turnAtMs = 0;
  /** One message at a time is timed, which keeps the clock off the path of the rest. */
  private timed: Publication | undefined;
  private timedSinceMs = 0;
  private isResumeDue = false;
  private isAsleep = false;
  private isHurried = false;
  private emptied: Deferred<void> | undefined;

  constructor(
    private readonly broker: Broker,
    private readonly owner: PipelineOwner,
    private readonly tenant: Tenant,
  ) {
    this.session = owner.session;
    this.hash = owner.hash;
    this.stats = tenant.stats;
    this.pace = broker.paces.of(owner.session);
  }

  get isEmpty(): boolean {
    return this.heldBytes === 0;
  }

  get isFull(): boolean {
    const isShort = this.broker.heldBytes > this.broker.limits.outboxBudgetBytes / 2;
    return this.heldBytes > (isShort ? HELD_BYTES_MAX_WHEN_SHORT : HELD_BYTES_MAX);
  }

  /** Nothing moves until `resume`, so that a whole chunk of packets is handled in one go. */
  add(item: Publication | PipelineRequest): void {
    this.unrouted.push(item);
    this.heldBytes += bytesOf(item);
    if (
      this.timed === undefined &&
      item instanceof Publication &&
      this.broker.router.isTimingDue()
    ) {
      this.timed = item;
      this.timedSinceMs = performance.now();
    }
  }

  resume(nowMs?: number): void {
    if (this.heldBytes === 0) return;
    if (this.broker.node.membership.hasLease()) this.advance(nowMs ?? Date.now());
    else this.sleep("until-leased");
    this.account();
  }

  resumeSoon(): void {
    if (this.isResumeDue) return;
    this.isResumeDue = true;
    queueMicrotask(() => {
      this.isResumeDue = false;
      this.resume();
    });
  }

  /** For a connection that has ended. Resolves when all that it sent has arrived. */
  async drained(): Promise<void> {
    if (this.heldBytes > 0) {
      // Its will and its successor are waiting, so it goes on credit, if the last was paid for.
      this.isHurried = [this.pace, this.tenant.pace].every(
        (pace) => performance.now() >= (pace?.overdrawnUntilMs ?? 0),
      );
      this.emptied = deferred();
      this.resumeSoon();
      await this.emptied.promise;
    }
    await this.usedLinks.received();
  }

  private advance(nowMs: number): void {
    if (this.runningRequests === 0) {
      this.prepareAll();
      this.routeAll(nowMs);
    }
    if (this.preparedCount === 0) this.startRequests();
    for (let next; (next = this.unsettled.peek()) !== undefined && next.holds === 0;) {
      this.unsettled.shift();
      this.settle(next);
      this.owner.onSettled(next);
    }
  }

  private prepareAll(): void {
    for (let next; (next = this.unrouted.at(this.preparedCount)) instanceof Publication;) {
      if (this.mustWait(next)) return;
      this.preparedCount++;
      if (next.isRepeat || next.isRefused) continue;
      this.broker.lookups.prefetch(next.topic);
      if (next.span !== undefined) this.broker.lookups.trace(next.topic, next.span);
      if (next.message.qos === 2 || next.message.retain) this.prepare(next);
    }
  }

  private mustWait({ message }: Publication): boolean {
    const { pace } = this.tenant;
    if (this.pace === undefined && pace === undefined) return false;
    const nowMs = performance.now();
    if (this.isHurried) {
      for (const each of [this.pace, pace]) {
        if (each !== undefined) each.overdrawnUntilMs = nowMs + each.reserve(message.size, nowMs);
      }
      return false;
    }
    this.turnAtMs ||=
      nowMs +
      Math.max(
        this.pace?.reserve(message.size, nowMs) ?? 0,
        pace?.reserve(message.size, nowMs) ?? 0,
      );
    const delayMs = this.turnAtMs - nowMs;
    if (delayMs > 0) this.sleep(delayMs);
    else this.turnAtMs = 0;
    return delayMs > 0;
  }

  private settle(publication: Publication): void {
    this.heldBytes -= bytesOf(publication);
    publication.endSpan();
    if (publication !== this.timed) return;
    this.timed = undefined;
    this.broker.router.latency.observe((performance.now() - this.timedSinceMs) / 1000);
  }

  private prepare(publication: Publication): void {
    const work = this.owner.prepare(publication);
    if (work === undefined) return;
    publication.hold();
    work.then(
      () => publication.release(),
      (error: unknown) => {
        if (!(error instanceof StoreRefusal)) this.owner.onError(error);
        publication.refuse(ReasonCode.QuotaExceeded);
        publication.release();
      },
    );
  }

  private routeAll(nowMs: number): void {
    const { router, quota } = this.broker;
    while (this.preparedCount > 0) {
      const next = this.unrouted.peek() as Publication;
      if (next.holds > 0) return;
      const isDue = !next.isRepeat && !next.isRefused;
      if (isDue && !router.route(this, next, quota.isFull, nowMs)) return;
      this.unrouted.shift();
      this.preparedCount--;
      if (next.message.qos > 0) this.unsettled.push(next);
      else this.settle(next);
    }
  }

  private startRequests(): void {
    for (let next; (next = this.unrouted.peek()) && !(next instanceof Publication);) {
      this.unrouted.shift();
      this.runningRequests++;
      void this.runRequest(next);
    }
  }

  private async runRequest(request: PipelineRequest): Promise<void> {
    await request.run().catch((error: unknown) => this.owner.onError(error));
    this.runningRequests--;
    this.heldBytes -= bytesOf(request);
    this.account();
    this.resumeSoon();
  }

  private account(): void {
    this.broker.heldBytes += this.heldBytes - this.countedBytes;
    this.countedBytes = this.heldBytes;
    if (this.heldBytes === 0) this.emptied?.resolve();
    this.owner.onProgress();
  }

  private sleep(ms: number | "until-leased"): void {
    if (this.isAsleep) return;
    this.isAsleep = true;
    const { scope, membership } = this.broker.node;
    const awake = (ms === "until-leased" ? membership.whenLeased() : scope.sleep(ms)).then(() => {
      this.isAsleep = false;
      this.resume();
    });
    scope.spawn(awake);
  }
}

function bytesOf(item: Publication | PipelineRequest): number {
  return ITEM_BYTES + (item instanceof Publication ? item.message.size : item.bytes);
}

import {
  appendToConnector,
  InboxReader,
  type Membership,
  type PartitionLinks,
} from "@dunlin/cluster";
import type { Scope } from "@dunlin/runtime";
import type { Span, Spans } from "@dunlin/telemetry";
import { connectorKey, Priority, servesTenant, Status, type Parcel } from "@dunlin/wire";
import type { Envelope, FarSide, Outcome } from "../kinds/kind.ts";
import { envelopeOf } from "./envelope.ts";
import type { Tally } from "./tally.ts";

/** Taken from the inbox and not finished. The rest of a backlog stays on disk. */
export const WINDOW_MESSAGES = 8192;
const WINDOW_BYTES = 8 * 1024 * 1024;
/** What the partition's owner may send ahead of that. */
const FEED_BYTES_MAX = 1024 * 1024;
/** The window opens again after each batch, without waiting for the rest. */
const BATCH_MESSAGES = 1024;

const BACK_OFF_MS_MIN = 100;
const BACK_OFF_MS_MAX = 10_000;
const POLL_MS = 50;
const STORE_FULL_RETRY_MS = 1000;
const REASON_CHARS_MAX = 500;

export interface OutboundDeps {
  /** It ends when this connector stops here. */
  readonly scope: Scope;
  readonly lease: Pick<Membership, "hasLease" | "whenLeased">;
  readonly partitions: Pick<PartitionLinks, "of">;
  readonly spans: Pick<Spans, "begin">;
  readonly far: Pick<FarSide, "send" | "resume" | "status">;
  readonly tally: Tally;
  readonly connector: { readonly name: string; readonly tenant: string; readonly inbox: number };
}

interface Item extends Required<Parcel> {
  readonly index: number;
  readonly bytes: number;
  /** It lasts through every try. */
  readonly span: Span | undefined;
}

/** Sends a connector's inbox to its far side, and finishes each message when that has it. */
export class Outbound {
  private readonly reader: InboxReader;
  private heldCount = 0;
  private heldBytes = 0;
  /** Batches whose outcomes are not known yet. */
  private sendingCount = 0;
  private settingAsideCount = 0;
  /** While there are any, nothing new is sent, so that each publisher's order holds (P4). */
  private retries: Item[] = [];
  private pauseMs = 0;
  private backOffMs = 0;
  private isWaitingForLease = false;
  private isStopped = false;

  constructor(private readonly deps: OutboundDeps) {
    const { name, inbox } = deps.connector;
    const partition = deps.partitions.of(connectorKey(name, "out"));
    this.reader = new InboxReader(partition, inbox, this, FEED_BYTES_MAX);
  }

  get isBusy(): boolean {
    return this.sendingCount + this.settingAsideCount > 0;
  }

  /** Sends no more. What is under way is still finished. */
  stop(): void {
    this.isStopped = true;
    this.reader.stop();
  }

  onReadable(): void {
    if (this.retries.length > 0 || !this.maySend()) return;
    for (let batch; (batch = this.takeBatch()).length > 0;) this.send(batch);
  }

  /** Without a lease another process may have this connector, and ours would pass its messages. */
  private maySend(): boolean {
    const { lease, scope } = this.deps;
    if (this.isStopped || this.isWaitingForLease) return false;
    if (lease.hasLease()) return true;
    this.isWaitingForLease = true;
    const leased = lease.whenLeased().then(() => {
      this.isWaitingForLease = false;
      this.onReadable();
    });
    scope.spawn(leased);
    return false;
  }

  private takeBatch(): Item[] {
    const batch: Item[] = [];
    while (
      batch.length < BATCH_MESSAGES &&
      this.heldCount < WINDOW_MESSAGES &&
      this.heldBytes < WINDOW_BYTES
    ) {
      const delivery = this.reader.take();
      if (delivery === undefined) break;
      const { index, cost: bytes } = delivery;
      const { message, publisher, stamp } = delivery.parcel as Required<Parcel>;
      const span = message.trace === undefined ? undefined : this.beginSpan(message.trace);
      batch.push({ index, bytes, span, message, publisher, stamp });
      this.heldCount++;
      this.heldBytes += bytes;
    }
    return batch;
  }

  private beginSpan(trace: string): Span {
    return this.deps.spans.begin(trace, "send", "producer", {
      "messaging.operation.name": "send",
      "messaging.operation.type": "send",
      "messaging.mqtt.connector_name": this.deps.connector.name,
    });
  }

  private send(batch: readonly Item[]): void {
    const { scope, far, tally, connector } = this.deps;
    const nowMs = scope.clock.nowMs();
    const items: Item[] = [];
    const envelopes: Envelope[] = [];
    for (const item of batch) {
      const { message, stamp, span } = item;
      if (message.isExpired(nowMs)) {
        tally.note("expired", { id: stamp.id });
        this.finish(item, "expired");
      } else if (servesTenant(connector, stamp.tenant)) {
        items.push(item);
        envelopes.push(envelopeOf(message, stamp, span?.traceparent, nowMs));
      } else {
        // It was stored under an earlier definition, and would pass for another tenant's.
        this.setAside(item, `this connector no longer serves the tenant ${stamp.tenant}`);
      }
    }
    if (items.length === 0) return;
    this.sendingCount++;
    scope.spawn(far.send(envelopes).then((outcomes) => this.onOutcomes(items, outcomes)));
  }

  private onOutcomes(items: readonly Item[], outcomes: readonly Outcome[]): void {
    this.sendingCount--;
    if (this.deps.scope.isOver) return;
    items.forEach((item, at) => {
      const outcome = outcomes[at]!;
      if (outcome.kind === "retry") {
        this.retries.push(item);
        this.pauseMs = Math.max(this.pauseMs, outcome.afterMs ?? 0);
        return;
      }
      this.backOffMs = 0;
      if (outcome.kind === "refused") return this.setAside(item, outcome.reason);
      this.deps.tally.counts.sent++;
      this.finish(item);
    });
    if (this.retries.length === 0) this.onReadable();
    else if (this.sendingCount === 0) this.deps.scope.spawn(this.retry());
  }

  private async retry(): Promise<void> {
    const { scope, far, lease } = this.deps;
    const { pauseMs } = this;
    const isDown = (): boolean => far.status.state !== "connected";
    const wasDown = isDown();
    this.pauseMs = 0;
    this.backOffMs = Math.min(Math.max(this.backOffMs * 2, BACK_OFF_MS_MIN), BACK_OFF_MS_MAX);
    const backOffMs = this.backOffMs * (1 - scope.random.fraction() / 2);
    // A far side that has connected again by itself ends the back-off, but not a pause that it asked for.
    await Promise.all([
      scope.sleep(pauseMs),
      scope.waitWhile(() => !wasDown || isDown(), backOffMs, POLL_MS),
    ]);
    await lease.whenLeased();
    if (this.isStopped) return;
    const due = this.retries.sort((a, b) => a.index - b.index);
    this.retries = [];
    far.resume();
    for (let at = 0; at < due.length; at += BATCH_MESSAGES)
      this.send(due.slice(at, at + BATCH_MESSAGES));
    // While the far side fails, what we hold already is enough to try it with.
    if (this.sendingCount === 0) this.onReadable();
  }

  private setAside(item: Item, reason: string): void {
    const { scope, tally } = this.deps;
    const refusal = { reason: reason.slice(0, REASON_CHARS_MAX), atMs: scope.clock.nowMs() };
    tally.note("setAside", { id: item.stamp.id, reason: refusal.reason });
    this.settingAsideCount++;
    const moved = this.store({ ...item, stamp: { ...item.stamp, refusal } }).then(() => {
      this.settingAsideCount--;
      this.finish(item, "set_aside");
      this.onReadable();
    });
    scope.spawn(moved);
  }

  /** It has been acknowledged, so a full store is waited out. A full inbox drops and counts as any does. */
  private async store(item: Item): Promise<void> {
    const { scope, partitions } = this.deps;
    const { name } = this.deps.connector;
    for (; ; await scope.sleep(STORE_FULL_RETRY_MS)) {
      const { status } = await appendToConnector(
        partitions,
        name,
        "set-aside",
        item,
        Priority.Reserve,
      );
      if (status !== Status.Refused) return;
    }
  }

  private finish({ index, bytes, span }: Item, error?: string): void {
    span?.end(error);
    this.reader.finish(index);
    this.heldCount--;
    this.heldBytes -= bytes;
  }
}

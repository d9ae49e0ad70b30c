import { hash } from "node:crypto";
import QuickLRU from "quick-lru";
import { decodeMessage, encodeMessage, type Message, type QoS } from "@dunlin/protocol";
import {
  allEnded,
  deferred,
  Queue,
  type Deferred,
  type Limiter,
  type Scope,
} from "@dunlin/runtime";
import { FormatError, keys, type ReplayState } from "@dunlin/wire";
import type { Checkpointer, Source } from "../delivery/source.ts";
import type { Transfer, Transfers } from "../delivery/transfers.ts";
import type { Journals } from "../journal/journals.ts";
import type { RetainedStore, Revisions } from "../journal/retained.ts";
import type { DeliveryObserver } from "../observe/delivery-observer.ts";
import { idsOf, lowerQos } from "../routing/recipient.ts";
import { DueReplays, type DueReplay, type ReplayRequest } from "./due-replays.ts";
import type { SubscribedSession, Subscription, Subscriptions } from "./subscriptions.ts";

const PAGE_TOPICS_MAX = 256;
const PAGE_BYTES_MAX = 256 * 1024;
/** How long a value that was retained after SUBACK gets to arrive live, before it is replayed. */
const LIVE_WAIT_MS_MAX = 1000;
const LIVE_POLL_MS = 10;
/** Up to twice as many are kept. The client may get a forgotten topic's value twice. */
const LIVE_TOPICS_KEPT = 1024;

export interface ReplayDeps {
  readonly scope: Scope;
  readonly retained: Pick<RetainedStore, "list" | "get">;
  readonly journals: Pick<Journals, "of" | "ask">;
  /** Bounds the pages that all of the edge's replays fetch at once. */
  readonly limiter: Limiter;
  readonly transfers: Transfers;
}

export interface ReplayingSession extends SubscribedSession {
  readonly checkpoints: Checkpointer | undefined;
  readonly subscriptions: Subscriptions;
  /** Ends the connection for holding too much memory. */
  giveUp(): void;
}

interface ReplayItem {
  readonly key: string;
  readonly subscriptionId: number;
  readonly isResend: boolean;
  /** Undefined until it is fetched, and again once it is not to be sent. */
  message: Message | undefined;
  isSuperseded: boolean;
  /** Whether its value was retained after SUBACK, and so should come live. */
  isLate: boolean;
  qos: QoS;
  /** Set ahead of sending only for a persistent session, which records it first. */
  packetId: number;
  isReleased: boolean;
}

/** Sends a client the retained messages of its new subscriptions, a page at a time, at its pace. */
export class Replay implements Source, Transfer {
  private readonly due = new DueReplays();
  /** The page being sent. Only it can be stale: later fetches see every live message so far. */
  private readonly page = new Map<string, ReplayItem>();
  private readonly ready = new Queue<ReplayItem>();
  private pageSent: Deferred<void> | undefined;
  /** What a persistent session would have to resend. */
  private readonly open = new Set<ReplayItem>();
  private readonly resends: ReplayItem[] = [];
  /** For the topics of those resends, a digest of the payload that the client was last given. */
  private readonly lastGiven = new Map<string, string | undefined>();
  /** The topics whose values have come live while the replay has been running. */
  private liveTopics: QuickLRU<string, true> | undefined;
  private isRunning = false;

  constructor(
    private readonly deps: ReplayDeps,
    private readonly session: ReplayingSession,
  ) {}

  /** Resends go before the inbox, which may hold newer values for their topics. */
  get hasResends(): boolean {
    return this.resends.length > 0;
  }

  /** Takes up what an earlier connection left. Call `start` once the client may be sent to. */
  restore(state: ReplayState, due: Subscription[]): void {
    for (const [packetId, key, qos, subscriptionId, isReleased] of state.open) {
      this.session.deliveries.reservePacketId(packetId);
      const item = {
        ...newItem(key, subscriptionId),
        isResend: true,
        qos,
        packetId,
        isReleased,
      };
      this.open.add(item);
      this.resends.push(item);
    }
    this.due.restore(state, due);
  }

  /** Call in the order of SUBACKs, and `start` after each. */
  async add(wanted: ReplayRequest[]): Promise<void> {
    const { checkpoints, subscriptions } = this.session;
    const added = wanted.map((each) => this.due.numbered(each));
    if (checkpoints !== undefined) {
      await allEnded(
        added.map((due) => subscriptions.noteReplay(due.subscription.text, due.number)),
      );
    }
    for (const due of added) this.due.add(due);
  }

  start(): void {
    if (this.isRunning) return;
    this.isRunning = true;
    this.session.deliveries.onRetained = (message) => this.supersede(message);
    this.run().catch((error: unknown) => this.session.deliveries.fail(error));
  }

  checkpoint(): ReplayState {
    return {
      ...this.due.place,
      open: Array.from(this.open, (o) => [
        o.packetId,
        o.key,
        o.qos,
        o.subscriptionId,
        o.isReleased,
      ]),
    };
  }

  sendNext(nowMs: number): boolean {
    const item = this.ready.peek();
    if (item === undefined || !this.session.deliveries.hasRoom(item.qos)) return false;
    this.ready.shift();
    if (this.ready.length === 0) this.deps.transfers.release(this);
    this.send(item, nowMs);
    item.message = undefined;
    if (this.ready.length === 0) this.pageSent!.resolve();
    return true;
  }

  giveUp(): void {
    this.session.giveUp();
  }

  onClosed(): void {
    this.deps.transfers.release(this);
  }

  /** A resend must be the same message [MQTT5-4.4.0-1], and the topic may have changed by then. */
  private keepCopy({ packetId, message }: ReplayItem): void {
    const { sessionKey, inbox } = this.session;
    const copy = { inbox: inbox!, packetId, message: encodeMessage(message!).toString("base64") };
    // It is stored by the time that the checkpoint which follows it is.
    void this.deps.journals.of(sessionKey).command({ name: "keepCopy", ...copy });
  }

  /** Undefined if the store was full, and so no copy was made. */
  private async readCopy({ packetId }: ReplayItem): Promise<Message | undefined> {
    const { sessionKey, inbox } = this.session;
    const copy = await this.deps.journals.ask(sessionKey, "readCopy", { inbox: inbox!, packetId });
    return copy === null ? undefined : decodeMessage(Buffer.from(copy, "base64"));
  }

  private async run(): Promise<void> {
    if (this.hasResends) await this.bringUpToDate(await this.resend());
    for (let next; (next = this.due.next) && !this.session.deliveries.isClosed;) {
      // An older value that still lies in the inbox must not come after the replayed one.
      if (next.after === undefined) await this.session.feed?.caughtUp();
      await this.replayPage(next);
    }
    this.session.deliveries.onRetained = undefined;
    this.liveTopics = undefined;
    this.isRunning = false;
  }

  private async resend(): Promise<ReplayItem[]> {
    // For a released QoS 2 message, only the PUBREL is sent again.
    const outdatable = this.resends.filter(({ isReleased }) => !isReleased);
    for (const { key } of outdatable) this.lastGiven.set(key, undefined);
    for (const item of this.resends) {
      item.message = await this.readCopy(item);
      if (item.message === undefined) await this.fetch([[item, 0]], []);
      await this.sendPage([item]);
    }
    this.resends.length = 0;
    this.session.deliveries.pump();
    return outdatable;
  }

  /** A resend may be out of date, and the inbox has only what was retained at QoS 1 or 2 (P7). */
  private async bringUpToDate(resent: ReplayItem[]): Promise<void> {
    await this.session.feed!.caughtUp();
    for (const { key, subscriptionId, qos } of resent) {
      const item = newItem(key, subscriptionId);
      await this.fetch([[item, 0]], []);
      const digest = digestOf(item.message);
      const isWanted =
        item.message !== undefined && this.session.subscriptions.hasMatch(item.message.topic);
      const isNews = isWanted && digest !== this.lastGiven.get(key);
      if (isNews) this.lastGiven.set(key, digest);
      await this.offerPage(isNews ? [item] : [], qos);
    }
    this.lastGiven.clear();
  }

  private async replayPage(due: DueReplay): Promise<void> {
    const { subscription, revisions } = due;
    const { tenant, deliveries, subscriptions } = this.session;
    const { filter, text, qos, subscriptionId } = subscription;
    const { wanted, after } = await this.deps.limiter.run(async () => {
      const paging = { after: due.after, limit: PAGE_TOPICS_MAX };
      const listed = await this.deps.retained.list(tenant, filter, paging);
      const topics = subscriptions.has(text) ? withinPageBytes(listed.items) : [];
      const readable = topics.filter(([topic]) => deliveries.mayReceive(topic));
      const wanted = readable.map(([topic, bytes]): [ReplayItem, number] => [
        newItem(keys.retained(tenant, topic), subscriptionId),
        bytes,
      ]);
      await this.fetch(wanted, revisions);
      const isLast = listed.next === undefined && topics.length === listed.items.length;
      return { wanted, after: isLast ? undefined : topics.at(-1)?.[0] };
    });
    const items = wanted.map(([item]) => item).filter((item) => item.message !== undefined);
    // A late value never comes live if its publisher's edge died between storing and routing it.
    const hasCome = ({ isLate, message }: ReplayItem): boolean =>
      isLate && this.liveTopics?.has(message!.topic) === true;
    const isAwaited = (): boolean => items.some((item) => item.isLate && !hasCome(item));
    await this.deps.scope.waitWhile(isAwaited, LIVE_WAIT_MS_MAX, LIVE_POLL_MS);
    await this.offerPage(
      items.filter((item) => !hasCome(item)),
      qos,
      () => this.due.advance(due, after),
    );
  }

  /** A persistent session first stores what it would have to resend. */
  private async offerPage(items: ReplayItem[], qosMax: QoS, onTaken?: () => void): Promise<void> {
    const { checkpoints, deliveries } = this.session;
    for (const item of items) item.qos = lowerQos(item.message!.qos, qosMax);
    const resendable = checkpoints === undefined ? [] : items.filter(({ qos }) => qos > 0);
    const partition = this.deps.journals.of(this.session.sessionKey);
    while (resendable.length > 0 && !deliveries.isClosed) {
      const room = deferred();
      if (partition.admits({ resume: room.resolve })) break;
      await room.promise;
    }
    if (deliveries.isClosed) return;
    for (const item of resendable) {
      item.packetId = deliveries.reservePacketId();
      this.open.add(item);
      this.keepCopy(item);
    }
    onTaken?.();
    if (resendable.length > 0) await checkpoints!.save();
    else checkpoints?.saveSoon();
    await this.sendPage(items);
  }

  private async fetch(wanted: [ReplayItem, bytes: number][], asOf: Revisions): Promise<void> {
    const fetchOne = async ([item, bytes]: [ReplayItem, number]): Promise<void> => {
      this.page.set(item.key, item);
      try {
        const value = await this.deps.retained.get(item.key, bytes);
        if (value === undefined) return;
        item.message = value.message;
        item.isLate = value.revision > (asOf[value.partition] ?? Infinity);
      } catch (error) {
        if (!(error instanceof FormatError)) throw error;
        this.deps.scope.log.error({ cause: error.message }, "a retained message was not replayed");
      }
    };
    await Promise.all(wanted.map(fetchOne));
  }

  private async sendPage(items: ReplayItem[]): Promise<void> {
    if (items.length > 0) {
      this.pageSent = deferred();
      for (const item of items) this.ready.push(item);
      this.session.deliveries.pump();
      const unsentBytes = items.reduce((sum, { message }) => sum + (message?.size ?? 0), 0);
      // A large message has a page to itself, and other clients may have the very same bytes.
      const shared = items.length === 1 ? items[0]!.message?.bytes : undefined;
      if (!this.session.deliveries.isClosed) this.deps.transfers.hold(this, unsentBytes, shared);
      await this.pageSent.promise;
    }
    this.page.clear();
  }

  /** The client has a live value for this topic, which what we fetched could be older than (P7). */
  private supersede(message: Message): void {
    (this.liveTopics ??= new QuickLRU({ maxSize: LIVE_TOPICS_KEPT })).set(message.topic, true);
    if (this.page.size + this.lastGiven.size === 0) return;
    const key = keys.retained(this.session.tenant, message.topic);
    if (this.lastGiven.has(key)) this.lastGiven.set(key, digestOf(message));
    const item = this.page.get(key);
    if (item !== undefined) item.isSuperseded = true;
  }

  private send(item: ReplayItem, nowMs: number): void {
    const { deliveries } = this.session;
    const { message, qos, packetId, isResend } = item;
    const ids = idsOf(item.subscriptionId);
    const isDue =
      message &&
      !item.isSuperseded &&
      !item.isReleased &&
      !message.isExpired(nowMs) &&
      deliveries.mayReceive(message.topic);
    if (packetId === 0) {
      if (isDue) deliveries.sendLive(message, qos, true, ids, undefined, nowMs);
      return;
    }
    const observer = this.observerFor(item);
    if (isDue) {
      if (deliveries.sink.publish(message, qos, true, packetId, isResend, ids, nowMs)) {
        if (isResend) this.lastGiven.set(item.key, digestOf(message));
        return deliveries.expect(packetId, qos, observer);
      }
      deliveries.drop("too_large", undefined);
    }
    if (isResend && qos === 2) deliveries.release(packetId, observer);
    else observer.onFinished();
  }

  private observerFor(item: ReplayItem): DeliveryObserver {
    const checkpoints = this.session.checkpoints!;
    return {
      onReceived: () => {
        item.isReleased = true;
        return checkpoints.save();
      },
      onFinished: () => {
        this.open.delete(item);
        this.session.deliveries.returnPacketId(item.packetId);
        checkpoints.saveSoon();
      },
      onUnsent: () => "dropped",
      onInterrupted: () => "requeued",
    };
  }
}

function newItem(key: string, subscriptionId: number): ReplayItem {
  return {
    key,
    subscriptionId,
    isResend: false,
    message: undefined,
    isSuperseded: false,
    isLate: false,
    qos: 0,
    packetId: 0,
    isReleased: false,
  };
}

function digestOf(message: Message | undefined): string | undefined {
  return message && hash("sha256", message.payload, "base64");
}

function withinPageBytes(topics: [string, number][]): [string, number][] {
  let total = 0;
  return topics.filter(([, bytes], index) => (total += bytes) <= PAGE_BYTES_MAX || index === 0);
}

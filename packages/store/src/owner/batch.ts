import type { Scope } from "@dunlin/runtime";
import {
  DONE,
  encodeResults,
  isConnectorGroup,
  OVER_TENANT_LIMIT,
  Priority,
  Status,
  type BatchHeader,
  type Command,
  type Flow,
  type InboxRecipient,
  type MemberId,
  type Origin,
  type RequestHandler,
  type RequestReader,
  type Result,
} from "@dunlin/wire";
import type { Journal } from "../log/journal.ts";
import { decodeRetained } from "../retained.ts";
import type { Shortage, Space } from "../room/space.ts";
import type { Enqueued } from "../state/entries.ts";
import type { Inbox } from "../state/inbox.ts";
import { findInbox, REFUSED, runCommand, STALE } from "./commands.ts";
import type { Feeds } from "./feeds.ts";
import type { Outputs } from "./outputs.ts";
import type { Offer, Overflows } from "./overflows.ts";
import type { Refusals } from "./refusals.ts";
import { mayDefer } from "./stall.ts";
import type { Traces } from "./traces.ts";
import type { WriteBehind } from "./write-behind.ts";

const CROWDED: Result = { ...DONE, status: Status.Crowded };
/** A retained value that grows by no more than this is only a new reading, and may use the reserve. */
const SMALL_GROWTH_BYTES = 64;
const REFUSALS: Record<Shortage, Result> = { store: REFUSED, tenant: OVER_TENANT_LIMIT };
const NO_RESULTS = Buffer.alloc(0);

export interface BatchDeps {
  readonly scope: Pick<Scope, "report">;
  readonly journal: Journal;
  readonly feeds: Feeds;
  readonly outputs: Outputs;
  readonly overflows: Overflows;
  readonly traces: Pick<Traces, "onAppended">;
  readonly refusals: Refusals;
  readonly retainedWrites: Pick<WriteBehind, "isCrowded" | "isStuck">;
}

/** One batch of an edge's requests. All its entries go into one record, so it lands whole or not at all. */
export class Batch implements RequestHandler {
  private readonly header: BatchHeader;
  private readonly results = new Map<number, Result>();
  private awaitedCount = 0;

  constructor(
    private readonly deps: BatchDeps,
    private readonly edge: MemberId,
    private readonly requests: RequestReader,
    /** Undefined while NATS refuses records. */
    private readonly space: Space | undefined,
    private readonly nowMs: number,
  ) {
    this.header = requests.header;
  }

  run(): void {
    const { journal, outputs, overflows, refusals } = this.deps;
    const { edge } = this;
    const { number, floor } = this.header;
    const earlier = journal.state.edges.get(edge);
    if (earlier !== undefined && number <= earlier.highest) {
      journal.hurry(); // or other edges' acknowledgements could hold the answer up
      return outputs.forAnswer(edge).answer(number, earlier.results.get(number) ?? NO_RESULTS);
    }
    refusals.onBatch(edge, floor);
    this.requests.readAll(this);
    overflows.storeMissed();
    const results = encodeResults(this.results);
    // A batch with no result has only requests that may be repeated, and nobody waits for it.
    // Nor does a stalled owner's ever go to another.
    if (this.awaitedCount > 0 && journal.stall === undefined) {
      journal.entries.batch(edge, number, floor, results);
      journal.apply();
      journal.hurry();
    }
    outputs.forAnswer(edge).answer(number, results);
    journal.sealIfFull();
  }

  onAppend(
    parcel: Buffer,
    origin: Origin | undefined,
    priority: number,
    recipients: InboxRecipient[],
  ): void {
    const { refusals } = this.deps;
    const isOrdinary = priority === Priority.Ordinary;
    const earlier = isOrdinary ? refusals.of(this.edge, parcel) : undefined;
    if (earlier !== undefined) return this.give(earlier);
    const result = this.append(parcel, origin, priority, recipients);
    const isFirstRefusal = isOrdinary && result.status === Status.Refused;
    this.give(
      isFirstRefusal ? refusals.add(this.edge, parcel, this.header.number, result) : result,
    );
  }

  onFinish(number: number, index: number): void {
    const { journal, feeds } = this.deps;
    const inbox = journal.state.inboxes.get(number);
    if (inbox === undefined) return;
    feeds.finish(inbox, index);
    const feed = feeds.of(inbox);
    if (feed === undefined) return;
    feed.movedAtMs = this.nowMs;
    feed.hasAcknowledged = true;
  }

  onRelease(inbox: number, index: number): void {
    const { journal } = this.deps;
    if (!journal.state.inboxes.has(inbox)) return this.give(STALE);
    if (journal.stall !== undefined) return this.give(REFUSED);
    journal.entries.release(inbox, index);
    journal.apply();
    this.give(DONE);
  }

  onRetain(key: string, value: Buffer, priority: number): void {
    const { journal, retainedWrites } = this.deps;
    const { retained, revision } = journal.state;
    if (value.length === 0 && !retained.byKey.has(key)) return this.give(DONE);
    if (journal.stall !== undefined) return this.give(REFUSED);
    if (value.length > 0 && retainedWrites.isStuck) return this.give(REFUSED);
    const shortage = value.length > 0 ? this.takeRoomForValue(key, value, priority) : undefined;
    if (shortage !== undefined) return this.give(REFUSALS[shortage]);
    journal.entries.retain(key, revision + 1, value);
    journal.apply();
    this.give(value.length > 0 && retainedWrites.isCrowded ? CROWDED : DONE);
  }

  onCommand(command: Command): void {
    const { journal } = this.deps;
    if (journal.stall !== undefined && !mayDefer(journal, command)) return this.give(REFUSED);
    this.give(runCommand(journal, command, this.space?.hasRoomForRecords === true));
  }

  /** A fault of the edge's. Throwing would end this matcher, and each that the batch is sent to next. */
  onInvalidCommand(error: Error): void {
    this.deps.scope.report(error);
    this.give(REFUSED);
  }

  onFlow(flow: Flow): void {
    this.deps.feeds.onFlow(this.edge, flow, this.nowMs);
  }

  private append(
    parcel: Buffer,
    origin: Origin | undefined,
    priority: number,
    recipients: InboxRecipient[],
  ): Result {
    const { journal, feeds, overflows } = this.deps;
    const { header: limits, nowMs } = this;
    const takers: Inbox[] = [];
    const enqueued: Enqueued[] = [];
    const full: Inbox[] = [];
    let offer: Offer | undefined;
    let isRepeat = false;
    for (const { inbox: name, options } of recipients) {
      const inbox = findInbox(journal.state, name);
      if (inbox === undefined) continue;
      if (origin !== undefined && inbox.seen?.has(origin)) {
        isRepeat = true;
        continue;
      }
      if (offer === undefined) {
        // The recipients of one request are all of one tenant.
        const bytes = parcel.length;
        const shares = this.space?.sharesFor(inbox.account.tenant, bytes, priority) ?? "store";
        if (typeof shares === "string") return REFUSALS[shares];
        offer = { bytes, shares, limits, nowMs };
      }
      // In a connector's inbox, the flag marks QoS 0.
      const isExpendable = options.flag && isConnectorGroup(inbox.account);
      if (priority === Priority.Owed || overflows.admits(inbox, offer, isExpendable)) {
        takers.push(inbox);
        enqueued.push({ inbox: inbox.number, options });
      } else if (
        limits.inboxOverflow === "refuse" &&
        priority === Priority.Ordinary &&
        !isExpendable
      )
        return REFUSED;
      else full.push(inbox);
    }
    if (full.length > 0) overflows.turnAway(parcel, full);
    if (takers.length === 0) {
      if (isRepeat || full.length === 0) return isRepeat ? DONE : STALE;
      return {
        ...DONE,
        status: Status.Dropped,
        count: full.filter((each) => feeds.of(each)).length,
      };
    }

    offer!.shares.take(takers.length);
    const slot = journal.state.table.freeSlot();
    journal.entries.message(slot, parcel);
    journal.entries.enqueue(slot, origin, enqueued);
    journal.apply();
    journal.hurry();
    this.deps.traces.onAppended(slot, parcel);
    for (const inbox of takers) {
      const feed = feeds.of(inbox);
      if (feed !== undefined) {
        if (inbox.count === 1) feed.movedAtMs = nowMs;
        feeds.pump(feed, slot, parcel);
      }
      overflows.enforce(inbox, limits, nowMs);
    }
    return DONE;
  }

  /** Decoding the value here also keeps one that cannot be read out of the journal. */
  private takeRoomForValue(key: string, value: Buffer, priority: number): Shortage | undefined {
    const { journal } = this.deps;
    if (this.space === undefined) return "store";
    const previous = journal.state.retained.byKey.get(key);
    const { tenant, message } = decodeRetained(key, value);
    const growthBytes = message.size - (previous?.size ?? 0);
    const isReplacing = previous !== undefined && growthBytes <= SMALL_GROWTH_BYTES;
    return this.space.takeForValue(tenant, growthBytes, isReplacing ? Priority.Reserve : priority);
  }

  private give(result: Result): void {
    if (result !== DONE) this.results.set(this.awaitedCount, result);
    this.awaitedCount++;
  }
}

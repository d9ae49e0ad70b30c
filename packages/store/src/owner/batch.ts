import type { Scope } from "@dunlin/runtime";
import {
  DONE,
  encodeResults,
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
import type { Enqueued } from "../state/entries.ts";
import type { Inbox } from "../state/inbox.ts";
import { findInbox, REFUSED, runCommand, STALE } from "./commands.ts";
import type { Feeds } from "./feeds.ts";
import type { Outputs } from "./outputs.ts";
import type { Overflows } from "./overflows.ts";
import type { WriteBehind } from "./write-behind.ts";

const CROWDED: Result = { ...DONE, status: Status.Crowded };
const NO_RESULTS = Buffer.alloc(0);

/** "reserve": the matcher's memory is at its limit. "none": NATS has lately refused a record. */
export type Room = "enough" | "reserve" | "none";

export interface BatchDeps {
  readonly scope: Pick<Scope, "report">;
  readonly journal: Journal;
  readonly feeds: Feeds;
  readonly outputs: Outputs;
  readonly overflows: Overflows;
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
    private readonly room: Room,
    private readonly nowMs: number,
  ) {
    this.header = requests.header;
  }

  run(): void {
    const { journal, outputs } = this.deps;
    const { edge } = this;
    const { number, floor } = this.header;
    const earlier = journal.state.edges.get(edge);
    if (earlier !== undefined && number <= earlier.highest) {
      journal.hurry(); // or other edges' acknowledgements could hold the answer up
      return outputs.forAnswer(edge).answer(number, earlier.results.get(number) ?? NO_RESULTS);
    }
    this.requests.readAll(this);
    const results = encodeResults(this.results);
    // A batch with no result has only requests that may be repeated, and nobody waits for it.
    if (this.awaitedCount > 0) {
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
    if (!this.hasRoomFor(priority)) return this.give(REFUSED);
    const { journal, feeds, overflows } = this.deps;
    const { header, nowMs } = this;
    const inboxes: Inbox[] = [];
    const enqueued: Enqueued[] = [];
    let result = STALE;
    for (const { inbox: name, options } of recipients) {
      const inbox = findInbox(journal.state, name);
      if (inbox === undefined) continue;
      result = DONE;
      if (origin !== undefined && inbox.seen?.has(origin)) continue;
      if (priority !== Priority.Owed && !overflows.admits(inbox, header, nowMs)) continue;
      inboxes.push(inbox);
      enqueued.push({ inbox: inbox.number, options });
    }
    this.give(result);
    if (inboxes.length === 0) return;

    const slot = journal.state.table.freeSlot();
    journal.entries.message(slot, parcel);
    journal.entries.enqueue(slot, origin, enqueued);
    journal.apply();
    journal.hurry();
    for (const inbox of inboxes) {
      const feed = feeds.of(inbox);
      if (feed !== undefined) {
        if (inbox.count === 1) feed.movedAtMs = nowMs;
        feeds.pump(feed, slot, parcel);
      }
      overflows.enforce(inbox, header, nowMs);
    }
  }

  onFinish(number: number, index: number): void {
    const { journal, feeds } = this.deps;
    const inbox = journal.state.inboxes.get(number);
    if (inbox === undefined) return;
    feeds.finish(inbox, index);
    const feed = feeds.of(inbox);
    if (feed !== undefined) feed.movedAtMs = this.nowMs;
  }

  onRelease(inbox: number, index: number): void {
    const { journal } = this.deps;
    if (!journal.state.inboxes.has(inbox)) return this.give(STALE);
    journal.entries.release(inbox, index);
    journal.apply();
    this.give(DONE);
  }

  onRetain(key: string, value: Buffer, priority: number): void {
    const { journal, retainedWrites } = this.deps;
    const { retained, revision } = journal.state;
    const isNew = !retained.byKey.has(key);
    if (value.length === 0 && isNew) return this.give(DONE);
    const hasRoom = this.hasRoomFor(isNew ? priority : Priority.Reserve) && !retainedWrites.isStuck;
    if (value.length > 0 && !hasRoom) return this.give(REFUSED);
    journal.entries.retain(key, revision + 1, value);
    journal.apply();
    this.give(value.length > 0 && retainedWrites.isCrowded ? CROWDED : DONE);
  }

  onCommand(command: Command): void {
    this.give(runCommand(this.deps.journal, command, this.room === "enough"));
  }

  /** A fault of the edge's. Throwing would end this matcher, and each that the batch is sent to next. */
  onInvalidCommand(error: Error): void {
    this.deps.scope.report(error);
    this.give(REFUSED);
  }

  onFlow(flow: Flow): void {
    this.deps.feeds.onFlow(this.edge, flow, this.nowMs);
  }

  private hasRoomFor(priority: number): boolean {
    return this.room === "enough" || (this.room === "reserve" && priority !== Priority.Ordinary);
  }

  private give(result: Result): void {
    if (result !== DONE) this.results.set(this.awaitedCount, result);
    this.awaitedCount++;
  }
}

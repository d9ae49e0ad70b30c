import { partitionOf } from "@dunlin/topic";
import { FormatError } from "@dunlin/wire";
import { slotsHeldBy, type Inspection, type ReadableStore } from "../damage/inspect.ts";
import type { Journal } from "../log/journal.ts";
import { readRecord } from "../log/message-reader.ts";
import type { Bucket } from "../ports.ts";
import type { Change } from "../state/entries.ts";
import { parseEntries, type ParsedEntry } from "../state/entry-reader.ts";
import { NO_SLOT } from "../state/message-table.ts";
import { snapshotOf } from "../state/snapshot.ts";

/** What may wait in memory for NATS. */
const UNSTORED_BYTES_MAX = 4 * 1024 * 1024;
const VALUES_AT_ONCE = 64;

export interface RebuildTarget {
  /** Empty, and fenced. */
  readonly journals: readonly Journal[];
  readonly retained: Pick<Bucket, "compareAndSet">;
  onBytes(bytes: number): void;
}

/** The partition that is being moved, and for each journal, the new slot of each of its messages. */
interface Source extends Inspection {
  readonly slots: Map<Journal, Uint32Array>;
}

/**
 * Writes partitions into any number of new journals. It rewrites each one's snapshot, so whatever a
 * snapshot holds goes along with the key or the inbox that it names. Inboxes and slots get new
 * numbers, since those are each partition's own. Indexes stay, and with them the packet ids.
 */
export class Rebuild {
  /** For each old partition, the new number of each inbox. */
  private readonly inboxNumbers: Map<number, number>[];
  private lastInbox = 0;
  private revision = 0;
  private readonly lastSlots = new Map<Journal, number>();
  private unstoredBytes = 0;

  constructor(
    private readonly from: ReadableStore,
    private readonly target: RebuildTarget,
  ) {
    this.inboxNumbers = from.journals.map(() => new Map<number, number>());
  }

  /** What the inspection found to be lost is left out. */
  async add(inspection: Inspection): Promise<void> {
    const source = { ...inspection, slots: new Map<Journal, Uint32Array>() };
    this.revision = Math.max(this.revision, source.state.revision);
    await this.moveRetainedValues(source);
    await this.moveMessages(source);
    for (const part of snapshotOf(source.state)) {
      for (const entry of parseEntries(part)) this.move(source, entry);
      await this.keepPace(part.length);
    }
  }

  /** Each journal gets a snapshot. The first one's manifest, which is written last, commits the store. */
  async finish(): Promise<void> {
    // Presence events show revisions, which must go on rising, and new inboxes are numbered by them.
    const revision = Math.max(this.revision, this.lastInbox);
    for (const journal of this.target.journals.toReversed()) {
      journal.change({ kind: "revision", revision });
      await (await journal.writeSnapshot()).complete();
    }
  }

  private async moveRetainedValues({ state, lostRetained }: Source): Promise<void> {
    const { retained } = state;
    for (const key of lostRetained) retained.list(key, undefined);
    let writes: Promise<unknown>[] = [];
    let bytes = 0;
    for (const key of retained.byKey.keys()) {
      if (retained.unwritten.values.has(key)) continue;
      const value = (await this.from.retained.get(key))?.value;
      if (value === undefined) {
        retained.list(key, undefined); // somebody had removed it with NATS's own tools
        continue;
      }
      const write = this.target.retained.compareAndSet(key, value, 0);
      write.catch(() => {}); // met again below
      this.target.onBytes(value.length);
      if (writes.push(write) < VALUES_AT_ONCE && (bytes += value.length) < UNSTORED_BYTES_MAX)
        continue;
      await Promise.all(writes);
      [writes, bytes] = [[], 0];
    }
    await Promise.all(writes);
  }

  /** Each old record is read once, and a message is written once to each journal that needs it. */
  private async moveMessages(source: Source): Promise<void> {
    const { log, state, lostSlots } = source;
    const { table } = state;
    const due = Uint32Array.from(table.slots());
    const slotCount = (due.at(-1) ?? NO_SLOT) + 1;
    for (const inbox of state.inboxes.values()) {
      const journal = this.journalOf(inbox.key);
      const needed = source.slots.get(journal) ?? new Uint32Array(slotCount);
      source.slots.set(journal, needed);
      for (const slot of slotsHeldBy(state, inbox)) needed[slot] = 1;
    }
    due.sort(
      (a, b) => table.recordOf(a) - table.recordOf(b) || table.offsetOf(a) - table.offsetOf(b),
    );
    let held: { record: number; bytes: Buffer | undefined } | undefined;
    for (const slot of due) {
      if (lostSlots.has(slot)) continue;
      const record = table.recordOf(slot);
      if (held?.record !== record) held = { record, bytes: await readRecord(log, record) };
      if (held.bytes === undefined) throw new FormatError(`${log.name} lacks record ${record}`);
      const offset = table.offsetOf(slot);
      // A view would keep its whole record in memory until the next is sealed.
      const message = Buffer.from(held.bytes.subarray(offset, offset + table.sizeOf(slot)));
      let bytes = 0;
      for (const [journal, slots] of source.slots) {
        if (slots[slot] === NO_SLOT) continue;
        this.lastSlots.set(journal, (slots[slot] = (this.lastSlots.get(journal) ?? NO_SLOT) + 1));
        journal.entries.message(slots[slot], message);
        applyTo(journal);
        bytes += message.length;
      }
      this.target.onBytes(message.length);
      await this.keepPace(bytes);
    }
  }

  private move(source: Source, entry: ParsedEntry): void {
    switch (entry.kind) {
      case "Location":
      case "Batch": // the edges that could send one again are gone
        return;
      case "Change":
        return this.moveChange(source, entry.change);
      case "Retain": {
        const journal = this.journalOf(entry.key);
        journal.entries.bytes.append(entry.bytes);
        return applyTo(journal);
      }
      case "Skip": {
        const { journal, inbox } = this.placeOf(source, entry.inbox);
        journal.entries.skip(inbox, entry.index, entry.to);
        return applyTo(journal);
      }
      case "Items": {
        const { journal, inbox } = this.placeOf(source, entry.inbox);
        const slots = source.slots.get(journal)!;
        for (const { slot, options } of entry.items) {
          const { endIndex } = journal.state.inboxes.get(inbox)!;
          if (source.lostSlots.has(slot)) {
            journal.entries.skip(inbox, endIndex, endIndex + 1);
          } else {
            journal.entries.items(inbox, 1);
            journal.entries.item(slot === NO_SLOT ? NO_SLOT : slots[slot]!, options);
          }
          applyTo(journal);
        }
        return;
      }
      default:
        throw new Error(`a snapshot has an entry of kind ${entry.kind}, which cannot be moved`);
    }
  }

  private moveChange(source: Source, change: Change): void {
    // The new owners announce every route and write every group's cursor anyway.
    if (["revision", "unannounced", "written"].includes(change.kind)) return;
    const moved = structuredClone(change);
    let journal: Journal;
    if ("inbox" in moved) ({ journal, inbox: moved.inbox } = this.placeOf(source, moved.inbox));
    else if ("key" in moved) journal = this.journalOf(moved.key);
    else throw new Error(`a snapshot has a change of kind ${moved.kind}, which cannot be moved`);

    if ("slot" in moved) {
      if (source.lostSlots.has(moved.slot)) return;
      moved.slot = source.slots.get(journal)![moved.slot]!;
    }
    if (moved.kind === "session" || moved.kind === "group") {
      const holder = moved.kind === "group" ? moved.record : moved.record?.state;
      if (holder) holder.inbox = this.numberOf(source.partition, holder.inbox);
    } else if (moved.kind === "assignee") {
      if (journal.state.inboxes.get(moved.inbox)!.find(moved.index) === undefined) return; // lost
      const { assignee } = moved;
      const partition = partitionOf(assignee.session, this.from.journals.length);
      assignee.inbox = this.numberOf(partition, assignee.inbox);
    }
    journal.entries.change(moved);
    applyTo(journal);
  }

  private placeOf(
    { state, partition }: Source,
    inbox: number,
  ): { journal: Journal; inbox: number } {
    const journal = this.journalOf(state.inboxes.get(inbox)!.key);
    return { journal, inbox: this.numberOf(partition, inbox) };
  }

  /** An inbox that has ended gets a number too, which then names none. */
  private numberOf(partition: number, inbox: number): number {
    const numbers = this.inboxNumbers[partition]!;
    if (!numbers.has(inbox)) numbers.set(inbox, ++this.lastInbox);
    return numbers.get(inbox)!;
  }

  private journalOf(key: string): Journal {
    const { journals } = this.target;
    return journals[partitionOf(key, journals.length)]!;
  }

  private async keepPace(bytes: number): Promise<void> {
    if ((this.unstoredBytes += bytes) < UNSTORED_BYTES_MAX) return;
    this.unstoredBytes = 0;
    await Promise.all(this.target.journals.map((journal) => journal.flushed()));
  }
}

function applyTo(journal: Journal): void {
  journal.apply();
  journal.sealIfFull();
}

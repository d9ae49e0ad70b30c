import { ByteReader } from "@dunlin/protocol";
import { decoding } from "@dunlin/wire";
import type { ReadableLog } from "../log/loader.ts";
import { RecordKind } from "../log/record.ts";
import { applyEntries } from "../state/apply.ts";
import { EntryWriter, type Change } from "../state/entries.ts";
import { parseEntries, type ParsedEntry } from "../state/entry-reader.ts";
import { NO_SLOT } from "../state/message-table.ts";
import { PartitionState } from "../state/state.ts";
import { walkRecords, type Hole, type SnapshotPlace, type Survey } from "./survey.ts";

const BEGINNING: SnapshotPlace = { coveredThrough: 0, end: 0 };
/** Where a message lies of which we know only that it was there. */
const NO_RECORD = 0;

/**
 * The state that a damaged journal's readable records give. A lost record may have freed slots and
 * taken indexes, so later entries cannot be taken at their word: that could give a message to the
 * wrong inbox, or finish one that was never sent. In doubt, a message is kept.
 */
export class Salvage {
  readonly state = new PartitionState();
  /** The holes that the state lacks the entries of. */
  readonly holes: Hole[] = [];
  /** For each inbox that a lost record may have added to, the index below which ours are true. */
  readonly sureBefore = new Map<number, number>();
  /** The inboxes that began in a lost record, and were named again later. */
  readonly rebuilt = new Set<number>();
  /** Messages for inboxes of which nothing else was known. */
  orphanCount = 0;
  /** Our slot for each of the journal's. Ours are never used twice. */
  private readonly slots = new Map<number, number>();
  private lastSlot = NO_SLOT;
  /** A message in a slot up to this one may have been replaced in a lost record. */
  private doubtedThroughSlot = NO_SLOT;
  private isInTail = false;
  private readonly entries = new EntryWriter();

  /** Cleaning copies only what the newest snapshot lists, so with that one a copy is never in doubt. */
  private constructor(private readonly isFromNewest: boolean) {}

  static async of(log: ReadableLog, survey: Survey): Promise<Salvage> {
    const base = chooseBase(survey);
    const newest = survey.snapshots.at(-1) ?? base;
    const salvage = new Salvage(base === newest && survey.unlisted === undefined);
    const from = base.coveredThrough + 1;
    await walkRecords(log, [from, base.end], {
      onHole: (hole) => hole.from <= base.end && salvage.onHole(hole),
      onRecord(kind, record, bytes) {
        if (kind === RecordKind.Snapshot && record <= base.end) salvage.apply(record, bytes);
      },
    });
    salvage.isInTail = true;
    // A hole among the snapshot's parts is met again, since it may have been a record between them.
    const last = await walkRecords(log, [from, survey.last], {
      onHole: (hole) => salvage.onHole(hole),
      onRecord: (kind, record, bytes) =>
        kind === RecordKind.Entries && salvage.apply(record, bytes),
    });
    if (last < survey.last)
      salvage.onHole({ from: last + 1, through: survey.last, cause: "missing" });
    return salvage;
  }

  private onHole(hole: Hole): void {
    if (!this.holes.some(({ from }) => from === hole.from)) this.holes.push(hole);
    if (!this.isFromNewest) this.doubtedThroughSlot = this.lastSlot;
    for (const [number, { endIndex }] of this.state.inboxes) {
      if (!this.sureBefore.has(number)) this.sureBefore.set(number, endIndex);
    }
  }

  private apply(record: number, bytes: Buffer): void {
    decoding(`record ${record}`, () => {
      const entries = parseEntries(bytes);
      entries.forEach((entry, at) => {
        this.rewrite(entry, record, entries[at + 1]);
        applyEntries(this.state, new ByteReader(this.entries.bytes.take()), record);
      });
    });
  }

  /** Writes what is safe to apply of an entry. */
  private rewrite(entry: ParsedEntry, record: number, next: ParsedEntry | undefined): void {
    const { entries, state } = this;
    switch (entry.kind) {
      case "Location":
        return entries.location(this.newSlot(entry.slot), entry.record, entry.offset, entry.size);
      case "Message": {
        const isNew = slotUsedBy(next) === entry.slot;
        const slot = isNew ? this.newSlot(entry.slot) : (this.slots.get(entry.slot) ?? NO_SLOT);
        if (slot > this.doubtedThroughSlot)
          entries.location(slot, record, entry.offset, entry.size);
        return;
      }
      case "Enqueue": {
        const known = entry.recipients.filter(({ inbox }) => state.inboxes.has(inbox));
        this.orphanCount += entry.recipients.length - known.length;
        return entries.enqueue(this.slotFor(entry.slot), entry.origin, known);
      }
      case "Items": {
        if (!state.inboxes.has(entry.inbox)) return void (this.orphanCount += entry.items.length);
        const slots = entry.items.map(({ slot }) => this.slotFor(slot));
        entries.items(entry.inbox, slots.length);
        return entry.items.forEach(({ options }, at) => entries.item(slots[at]!, options));
      }
      case "Change":
        return this.rewriteChange(entry.change);
      default:
        if (this.isSafe(entry)) entries.bytes.append(entry.bytes);
    }
  }

  private rewriteChange(change: Change): void {
    if (!this.isSafe(change)) return;
    if (change.kind === "session" || change.kind === "group") {
      const inbox = change.kind === "group" ? change.record?.inbox : change.record?.state?.inbox;
      // An inbox's number is the revision at which it began. A snapshot has later revisions.
      const isLate = this.holes.length > 0 && this.isInTail && inbox !== change.revision;
      if (inbox !== undefined && isLate && !this.state.inboxes.has(inbox)) {
        this.rebuilt.add(inbox);
        this.sureBefore.set(inbox, 0);
      }
    }
    // A group that ended in a lost record, and has begun again.
    if (change.kind === "group" && change.record !== null) {
      const inbox = this.state.groups.get(change.key)?.record.inbox ?? change.record.inbox;
      if (inbox !== change.record.inbox) this.entries.change({ ...change, record: null });
    }
    this.entries.change("slot" in change ? { ...change, slot: this.slotFor(change.slot) } : change);
  }

  /** Whether the inbox that it names is there, and the index that it names is the one that we know. */
  private isSafe(entry: object): boolean {
    const { inbox, index } = entry as { inbox?: number; index?: number };
    if (inbox === undefined) return true;
    if (!this.state.inboxes.has(inbox)) return false;
    return index === undefined || index < (this.sureBefore.get(inbox) ?? Infinity);
  }

  private newSlot(theirs: number): number {
    this.slots.set(theirs, ++this.lastSlot);
    return this.lastSlot;
  }

  /** Call before beginning the entry that needs it. */
  private slotFor(theirs: number): number {
    if (theirs === NO_SLOT) return NO_SLOT;
    if (!this.slots.has(theirs)) this.entries.location(this.newSlot(theirs), NO_RECORD, 0, 0);
    return this.slots.get(theirs)!;
  }
}

function slotUsedBy(entry: ParsedEntry | undefined): number | undefined {
  if (entry?.kind === "Enqueue") return entry.slot;
  return entry?.kind === "Change" && "slot" in entry.change ? entry.change.slot : undefined;
}

/** A whole snapshot, however old, is better than a newer one that may lack sessions. */
function chooseBase(survey: Survey): SnapshotPlace {
  const { snapshots, unlisted } = survey;
  const whole = snapshots.findLast(
    ({ coveredThrough, end }) => survey.holesIn(coveredThrough + 1, end).length === 0,
  );
  return whole ?? (survey.canRead(1) ? BEGINNING : (snapshots.at(-1) ?? unlisted ?? BEGINNING));
}

import { INBOX_PACKET_IDS, SeenOrigins } from "@dunlin/store";
import { deliveryOptions, type Assignee, type DeliveryOptions } from "@dunlin/wire";
import type { Draft } from "./draft.ts";
import type { OldEntry } from "./format-1/batch.ts";
import type { OldAssignee, OldProgress } from "./format-1/records.ts";

export interface OldInbox {
  /** Its number in format 2. */
  readonly number: number;
  readonly progress: OldProgress;
  /** Batches through this revision may have been sent with no record of it. */
  readonly unsureThrough: number;
  /** Set for a group. */
  readonly assigneeOf?: (old: OldAssignee) => Assignee;
}

/**
 * Takes one inbox's batches in order, as a reader of 0.1 would have. Every message that a client may
 * have had keeps its index, and so its packet id.
 */
export class InboxConversion {
  /** The messages below this index may have been sent. 0 if it is known of each whether it was. */
  unsureBefore = 0;
  /** Those at QoS 0, which 0.1 left in a group's inbox at a handover. An inbox now holds none. */
  leftOutCount = 0;
  private nextIndex: number;
  private openAt = 0;
  private seen: SeenOrigins | undefined;
  /** A reader recorded its place before it went this far, where packet ids would have clashed. */
  private readonly unrecordedBefore: number;

  constructor(
    private readonly draft: Pick<Draft, "item" | "endInbox">,
    private readonly old: OldInbox,
  ) {
    const { index, open, seen } = old.progress;
    this.nextIndex = index;
    if (seen.length > 0) this.seen = new SeenOrigins(seen);
    const distanceToIdOf = (earlier: number): number =>
      INBOX_PACKET_IDS - 1 - ((index - earlier - 1) % INBOX_PACKET_IDS);
    this.unrecordedBefore =
      index + open.reduce((least, [at]) => Math.min(least, distanceToIdOf(at)), INBOX_PACKET_IDS);
  }

  addBatch(revision: number, entries: readonly OldEntry[]): void {
    const { progress } = this.old;
    this.addOpenThrough(revision, entries);
    if (revision < progress.revision) return;
    const first = revision === progress.revision ? progress.offset : 0;
    for (const entry of entries.slice(first)) this.addUnread(entry, revision);
  }

  end(): void {
    this.addOpenThrough(Infinity, []);
    this.draft.endInbox(this.old.number, this.nextIndex, this.seen);
  }

  private addOpenThrough(revision: number, entries: readonly OldEntry[]): void {
    const { number, progress, assigneeOf } = this.old;
    for (let open; (open = progress.open[this.openAt]) && open[1] <= revision; this.openAt++) {
      const [index, inRevision, offset, qos, stage] = open;
      // An overflow may have dropped its batch.
      const entry = inRevision === revision && stage !== "released" ? entries[offset] : undefined;
      if (entry === undefined) {
        // The client may hold its packet id, which must still be released.
        if (qos === 2 && assigneeOf === undefined)
          this.draft.item(number, { index, options: deliveryOptions(2, false), parcel: undefined });
      } else if (entry.qos === 0) {
        this.leftOutCount++;
      } else {
        const assignee = typeof stage === "object" ? assigneeOf?.(stage) : undefined;
        this.draft.item(number, { index, options: this.optionsOf(entry), parcel: entry, assignee });
      }
    }
  }

  private addUnread(entry: OldEntry, revision: number): void {
    const index = this.nextIndex;
    const mayBeSent = revision <= this.old.unsureThrough && index < this.unrecordedBefore;
    const isRepeat =
      entry.origin !== undefined && !(this.seen ??= new SeenOrigins([])).add(entry.origin);
    const isKept = !isRepeat && entry.qos > 0;
    if (entry.qos === 0) this.leftOutCount++;
    if (isKept)
      this.draft.item(this.old.number, { index, options: this.optionsOf(entry), parcel: entry });
    // In 0.1 a repeat used up an index. That matters only where later ones may have been sent.
    if (isKept || mayBeSent) this.nextIndex++;
    if (mayBeSent) this.unsureBefore = this.nextIndex;
  }

  /** In 0.1, any message in a group's inbox waited for a member who was offline. */
  private optionsOf({ qos, retain, subscriptionIds }: OldEntry): DeliveryOptions {
    return deliveryOptions(qos, retain || this.old.assigneeOf !== undefined, subscriptionIds);
  }
}

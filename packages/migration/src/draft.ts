import { ByteReader, ByteWriter, encodeMessage, type Message } from "@dunlin/protocol";
import {
  NO_SLOT,
  type Journal,
  type Log,
  type RetainedTopic,
  type SeenOrigins,
} from "@dunlin/store";
import {
  writeParcel,
  type Assignee,
  type DeliveryOptions,
  type GroupRecord,
  type Parcel,
  type SessionRecord,
  type SubscriptionRecord,
} from "@dunlin/wire";
import { checksumOf, Tally } from "./tally.ts";

/** One message's place in an inbox. */
export interface Item {
  readonly index: number;
  readonly options: DeliveryOptions;
  /** Undefined once it is released. */
  readonly parcel: Parcel | undefined;
  readonly assignee?: Assignee | undefined;
}

/** A journal that is being written, and a tally of what it was given, to verify it by. */
export class Draft {
  readonly expected = new Tally();
  private readonly scratch = new ByteWriter();

  constructor(
    readonly log: Log,
    readonly journal: Journal,
  ) {}

  startAt(revision: number): void {
    this.change({ kind: "revision", revision });
  }

  /** It may be saved again with the same inbox. Only the version that `isFinal` is expected. */
  session(key: string, revision: number, record: SessionRecord, isFinal: boolean): void {
    this.change({ kind: "session", key, revision, record });
    if (isFinal) this.expected.session(key, revision, record);
  }

  subscription(inbox: number, record: SubscriptionRecord): void {
    this.change({ kind: "subscription", inbox, revision: 0, text: record.text, record });
    this.expected.subscription(inbox, record);
  }

  group(key: string, record: GroupRecord): void {
    this.change({ kind: "group", key, revision: record.inbox, record });
    this.expected.group(key, record);
  }

  retainedTopic(key: string, topic: RetainedTopic): void {
    this.change({ kind: "retainedTopic", key, topic });
    this.expected.retainedTopic(key, topic);
  }

  /** Call in order of index. */
  item(inbox: number, { index, options, parcel, assignee }: Item): void {
    const { journal } = this;
    this.skipTo(inbox, index);
    const bytes = parcel && this.encode(parcel);
    const slot = bytes === undefined ? NO_SLOT : this.store(bytes);
    journal.entries.enqueue(slot, undefined, [{ inbox, options }]);
    journal.apply();
    if (assignee !== undefined) journal.change({ kind: "assignee", inbox, index, assignee });
    journal.sealIfFull();
    this.expected.message(inbox, index, options, assignee, checksumOf(bytes));
  }

  endInbox(inbox: number, endIndex: number, seen: SeenOrigins | undefined): void {
    this.skipTo(inbox, endIndex);
    if (seen !== undefined) this.change({ kind: "origins", inbox, origins: seen.toStored() });
    this.journal.sealIfFull();
    this.expected.inbox(inbox, endIndex, seen);
  }

  copy(inbox: number, packetId: number, message: Message): void {
    const bytes = encodeMessage(message);
    this.change({ kind: "copy", inbox, packetId, slot: this.store(bytes) });
    this.expected.copy(inbox, packetId, checksumOf(bytes));
  }

  /** Removes all that it has stored. */
  async discard(): Promise<void> {
    await this.journal.stopped();
    await this.log.trim(this.journal.storedThrough + 1);
  }

  private change(change: Parameters<Journal["change"]>[0]): void {
    this.journal.change(change);
    this.journal.sealIfFull();
  }

  private skipTo(inbox: number, index: number): void {
    const { endIndex } = this.journal.state.inboxes.get(inbox)!;
    if (index <= endIndex) return;
    this.journal.entries.skip(inbox, endIndex, index);
    this.journal.apply();
  }

  private store(bytes: Buffer): number {
    const slot = this.journal.state.table.freeSlot();
    this.journal.entries.message(slot, bytes);
    return slot;
  }

  private encode({ message, publisher }: Parcel): Buffer {
    writeParcel(this.scratch, message, publisher);
    return new ByteReader(this.scratch.take()).sized();
  }
}

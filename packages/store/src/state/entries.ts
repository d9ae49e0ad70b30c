// The journal's entries. A record is a run of them, and so is a snapshot. Applying them in order is
// the only way that a partition's state changes. They outlive releases: see docs/storage.md.
import { ByteWriter } from "@dunlin/protocol";
import {
  writeJson,
  writeOptions,
  writeOrigin,
  type Assignee,
  type DeliveryOptions,
  type Drop,
  type GroupRecord,
  type MemberId,
  type Origin,
  type SessionRecord,
  type SubscriptionRecord,
} from "@dunlin/wire";
import type { RetainedTopic } from "./retained-topics.ts";
import type { StoredOrigins } from "./seen-origins.ts";

export const EntryKind = {
  Message: 1,
  Enqueue: 2,
  Finish: 3,
  Release: 4,
  Skip: 5,
  Retain: 6,
  Batch: 7,
  Change: 8,
  Location: 9,
  Items: 10,
  Miss: 11,
  Expire: 12,
  ExpiringLocation: 13,
} as const;

/** A subscription that has changed, of which the shards' owners and the edges may not know yet. */
export interface UnannouncedRoute {
  readonly revision: number;
  readonly inbox: number;
  readonly tenant: string;
  readonly text: string;
  readonly filter: string;
  readonly shareName?: string | undefined;
}

export type BucketName = "retained" | "groups";

/** The entries that are too rare to need a layout of their own. A null record removes. */
export type Change =
  | { kind: "session"; key: string; revision: number; record: SessionRecord | null }
  | { kind: "group"; key: string; revision: number; record: GroupRecord | null }
  // With revision 0, as in a snapshot, it needs no announcement.
  | {
      kind: "subscription";
      inbox: number;
      revision: number;
      text: string;
      record: SubscriptionRecord | null;
    }
  | { kind: "copy"; inbox: number; packetId: number; slot: number }
  | { kind: "assignee"; inbox: number; index: number; assignee: Assignee }
  | { kind: "missed"; inbox: number; count: number }
  | { kind: "drops"; inbox: number; added: readonly Drop[] }
  | { kind: "announced"; throughRevision: number }
  | { kind: "written"; bucket: BucketName; keys: [key: string, revision: number][] }
  | { kind: "edgeLeft"; edge: MemberId }
  // Only a snapshot has the rest.
  | { kind: "revision"; revision: number }
  | { kind: "origins"; inbox: number; origins: StoredOrigins }
  | { kind: "retainedTopic"; key: string; topic: RetainedTopic }
  | { kind: "unannounced"; route: UnannouncedRoute };

export interface Enqueued {
  readonly inbox: number;
  readonly options: DeliveryOptions;
}

export class EntryWriter {
  readonly bytes = new ByteWriter();

  /** A message in a free slot, or one that is copied forward in the slot that it has. */
  message(slot: number, parcel: Buffer): void {
    this.begin(EntryKind.Message, slot);
    this.bytes.sized(parcel);
  }

  enqueue(slot: number, origin: Origin | undefined, recipients: readonly Enqueued[]): void {
    this.begin(EntryKind.Enqueue, slot);
    writeOrigin(this.bytes, origin);
    this.bytes.uint(recipients.length);
    for (const { inbox, options } of recipients) {
      this.bytes.uint(inbox);
      writeOptions(this.bytes, options);
    }
  }

  finish(inbox: number, index: number): void {
    this.begin(EntryKind.Finish, inbox);
    this.bytes.uint(index);
  }

  release(inbox: number, index: number): void {
    this.begin(EntryKind.Release, inbox);
    this.bytes.uint(index);
  }

  /** The indexes from one up to another go to no message. */
  skip(inbox: number, from: number, to: number): void {
    this.begin(EntryKind.Skip, inbox);
    this.bytes.uint(from);
    this.bytes.uint(to);
  }

  /** The inbox has dropped this many more messages for lack of room. */
  miss(inbox: number, count: number, atMs = 0): void {
    this.begin(EntryKind.Miss, inbox);
    this.bytes.uint(count);
    this.bytes.uint(Math.floor(atMs));
  }

  /** This many messages, up to and with that index, have expired. */
  expire(inbox: number, lastIndex: number, count: number, atMs: number): void {
    this.begin(EntryKind.Expire, inbox);
    this.bytes.uint(lastIndex);
    this.bytes.uint(count);
    this.bytes.uint(Math.floor(atMs));
  }

  /** An empty value clears the topic. */
  retain(key: string, revision: number, value: Buffer): void {
    this.begin(EntryKind.Retain, revision);
    this.bytes.text(key);
    this.bytes.sized(value);
  }

  /** The entries before this one are those of an edge's batch, which had these results. */
  batch(edge: MemberId, number: number, floor: number, results: Buffer): void {
    this.begin(EntryKind.Batch, number);
    this.bytes.uint(floor);
    this.bytes.text(edge);
    this.bytes.sized(results);
  }

  change(change: Change): void {
    this.bytes.u8(EntryKind.Change);
    writeJson(this.bytes, change);
  }

  /** In a snapshot, where a message lies, and when it expires. */
  location(slot: number, record: number, offset: number, size: number, expiry = 0): void {
    this.begin(expiry > 0 ? EntryKind.ExpiringLocation : EntryKind.Location, slot);
    this.bytes.uint(record);
    this.bytes.uint(offset);
    this.bytes.uint(size);
    if (expiry > 0) this.bytes.uint(expiry);
  }

  /** In a snapshot, an inbox's next messages. Call `item` for each, and for each gap. */
  items(inbox: number, count: number): void {
    this.begin(EntryKind.Items, inbox);
    this.bytes.uint(count);
  }

  item(slot: number, options: DeliveryOptions): void {
    this.bytes.uint(slot);
    writeOptions(this.bytes, options);
  }

  private begin(kind: number, subject: number): void {
    this.bytes.u8(kind);
    this.bytes.uint(subject);
  }
}

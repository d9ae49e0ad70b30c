import { crc32 } from "node:zlib";
import type { RetainedTopic, SeenOrigins } from "@dunlin/store";
import type {
  Assignee,
  DeliveryOptions,
  GroupRecord,
  SessionRecord,
  SubscriptionRecord,
} from "@dunlin/wire";

const KINDS = [
  "sessions",
  "subscriptions",
  "groups",
  "inboxes",
  "messages",
  "copies",
  "retainedTopics",
] as const;

type Kind = (typeof KINDS)[number];

/** Stands for the bytes of a message, or for their absence once it is released. */
export function checksumOf(bytes: Buffer | undefined): number {
  return bytes === undefined ? 0 : crc32(bytes);
}

/** Counts and checksums of all that a partition holds, in whatever order it is met. */
export class Tally {
  readonly counts = zeroes();
  private readonly sums = zeroes();

  session(key: string, revision: number, record: SessionRecord): void {
    this.add("sessions", [key, revision, record]);
  }

  subscription(inbox: number, record: SubscriptionRecord): void {
    this.add("subscriptions", [inbox, record]);
  }

  group(key: string, record: GroupRecord): void {
    this.add("groups", [key, record]);
  }

  inbox(inbox: number, endIndex: number, seen: SeenOrigins | undefined): void {
    this.add("inboxes", [inbox, endIndex, seen?.toStored() ?? []]);
  }

  message(
    inbox: number,
    index: number,
    { qos, flag, subscriptionIds }: DeliveryOptions,
    assignee: Assignee | undefined,
    checksum: number,
  ): void {
    this.add("messages", [inbox, index, qos, flag, subscriptionIds, assignee, checksum]);
  }

  copy(inbox: number, packetId: number, checksum: number): void {
    this.add("copies", [inbox, packetId, checksum]);
  }

  retainedTopic(key: string, topic: RetainedTopic): void {
    this.add("retainedTopics", [key, topic]);
  }

  /** The first kind of thing in which the two differ. */
  findDifference(other: Tally): Kind | undefined {
    return KINDS.find(
      (kind) => this.counts[kind] !== other.counts[kind] || this.sums[kind] !== other.sums[kind],
    );
  }

  private add(kind: Kind, facts: unknown[]): void {
    this.counts[kind]++;
    this.sums[kind] = (this.sums[kind] + crc32(JSON.stringify(facts))) % 2 ** 52;
  }
}

function zeroes(): Record<Kind, number> {
  return Object.fromEntries(KINDS.map((kind) => [kind, 0])) as Record<Kind, number>;
}

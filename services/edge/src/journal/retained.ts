import { mergePages, type Paging, type views } from "@dunlin/admin";
import { askPartition } from "@dunlin/cluster";
import type { Message } from "@dunlin/protocol";
import { batched, coalesced } from "@dunlin/runtime";
import { encodeRetained, readRetained, StoreRefusal, type Bucket } from "@dunlin/store";
import { hasWildcard, sortKeyOf } from "@dunlin/topic";
import {
  isOverTenantLimit,
  keys,
  Status,
  type PartitionAnswer,
  type ScopedFilter,
} from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import type { Journals } from "./journals.ts";

const SHARED_READ_BYTES_MIN = 64 * 1024;
/** Questions are batched for this long, since a round trip costs as much as a thousand messages. */
const GATHER_MS = 20;
const CLEARING = Buffer.alloc(0);

export class TenantRefusal extends StoreRefusal {}

export interface RetainedValue {
  /** In its partition. */
  readonly revision: number;
  readonly partition: number;
  readonly message: Message;
}

/** For each partition, a revision. */
export type Revisions = readonly number[];

interface Questions {
  readonly probe: (filter: ScopedFilter) => Promise<{ revision: number; found: Set<ScopedFilter> }>;
  readonly read: (key: string) => Promise<Map<string, PartitionAnswer<"readRetained">[number]>>;
}

/** Retained messages. A partition's owner knows which exist, and has those that the bucket lacks. */
export class RetainedStore {
  private readonly questions: readonly Questions[];
  /** While a client still waits for it, later ones get the same bytes rather than a copy. */
  private lastLarge: { key: string; revision: number; message: WeakRef<Message> } | undefined;
  private readonly reads = new Map<
    string,
    { read: () => Promise<RetainedValue | undefined>; callers: number }
  >();

  constructor(
    private readonly cluster: Cluster,
    private readonly journals: Journals,
    private readonly bucket: Pick<Bucket, "get">,
  ) {
    this.questions = journals.partitions.map(({ number }) => questionsFor(cluster, number));
  }

  /** An empty payload clears the topic. Throws a StoreRefusal if there is no room. */
  async put(tenant: string, message: Message, priority: number): Promise<void> {
    const key = keys.retained(tenant, message.topic);
    const value = message.payloadSize === 0 ? CLEARING : encodeRetained({ tenant, message });
    const result = await this.journals.of(key).retain(key, value, priority);
    const { status } = result;
    if (isOverTenantLimit(result)) throw new TenantRefusal("the tenant is at its limit");
    if (status === Status.Refused) throw new StoreRefusal("the store is full");
    if (status === Status.Crowded) await this.journals.ask(key, "awaitWriteBehind", null);
  }

  /** The partitions' revisions, if the filter then matched any retained topic. */
  async matchedAsOf(filter: ScopedFilter): Promise<Revisions | undefined> {
    const revisions: number[] = [];
    const asked = this.partitionsFor(...filter).map(async (partition) => {
      const { revision, found } = await this.questions[partition]!.probe(filter);
      revisions[partition] = revision;
      return found.has(filter);
    });
    return (await Promise.all(asked)).includes(true) ? revisions : undefined;
  }

  /** A page of the matching topics, each with its size. With no filter, all of the tenant's match. */
  async list(
    tenant: string,
    filter: string | undefined,
    { after, limit }: Paging,
  ): Promise<views.Page<[topic: string, bytes: number]>> {
    const partitions = this.partitionsFor(tenant, filter);
    // Topics are spread evenly, so twice its share from each nearly always fills a page.
    const share = Math.min(Math.ceil((2 * limit) / partitions.length) + 8, limit);
    const query = { tenant, filter, after, limit: share };
    const pages = await Promise.all(
      partitions.map(async (partition) => {
        const { topics, done } = await askPartition(this.cluster, partition, "listRetained", query);
        return { items: topics, next: done ? undefined : sortKeyOf(topics.at(-1)![0]) };
      }),
    );
    const { items, next } = mergePages(pages, ([topic]) => sortKeyOf(topic), { limit });
    return { items, next: next === undefined ? undefined : items.at(-1)![0] };
  }

  /** The value as of the call or later. Those who want a large one at once share a read of it. */
  async get(key: string, expectedBytes: number): Promise<RetainedValue | undefined> {
    if (expectedBytes < SHARED_READ_BYTES_MIN) return this.read(key, expectedBytes);
    const shared = this.reads.get(key) ?? {
      read: coalesced(() => this.read(key, expectedBytes)),
      callers: 0,
    };
    this.reads.set(key, shared);
    shared.callers++;
    try {
      const value = await shared.read();
      return value && this.sameAsLast(key, value);
    } finally {
      if (--shared.callers === 0) this.reads.delete(key);
    }
  }

  private async read(key: string, expectedBytes: number): Promise<RetainedValue | undefined> {
    const partition = this.journals.of(key).number;
    const [revision, unwritten] = (await this.questions[partition]!.read(key)).get(key) ?? [];
    if (revision === undefined) return undefined;
    const entry =
      unwritten === undefined
        ? await this.bucket.get(key, expectedBytes)
        : { key, revision, value: Buffer.from(unwritten, "base64") };
    const message = readRetained(entry)?.message;
    if (message === undefined) await this.journals.ask(key, "checkRetained", key);
    return message && { revision, partition, message };
  }

  private sameAsLast(key: string, value: RetainedValue): RetainedValue {
    const { lastLarge } = this;
    const isLast = lastLarge?.key === key && lastLarge.revision === value.revision;
    const message = isLast && lastLarge.message.deref();
    if (message) return { ...value, message };
    this.lastLarge = { key, revision: value.revision, message: new WeakRef(value.message) };
    return value;
  }

  private partitionsFor(tenant: string, filter: string | undefined): number[] {
    const { partitions } = this.journals;
    const isExact = partitions.length > 1 && filter !== undefined && !hasWildcard(filter);
    return (isExact ? [this.journals.of(keys.retained(tenant, filter))] : partitions).map(
      ({ number }) => number,
    );
  }
}

function questionsFor(cluster: Cluster, partition: number): Questions {
  const { clock } = cluster.scope;
  const probe = async (filters: ScopedFilter[]): ReturnType<Questions["probe"]> => {
    const { revision, found } = await askPartition(cluster, partition, "hasRetained", filters);
    return { revision, found: new Set(filters.filter((_, at) => found[at])) };
  };
  const read = async (asked: string[]): ReturnType<Questions["read"]> => {
    const distinct = [...new Set(asked)];
    const answers = await askPartition(cluster, partition, "readRetained", distinct);
    return new Map(distinct.map((key, at) => [key, answers[at]!]));
  };
  return { probe: batched(clock, probe, GATHER_MS), read: batched(clock, read) };
}

import { coalesced, nextTurn } from "@dunlin/runtime";
import {
  decodeRetained,
  type Bucket,
  type Entry,
  type Follower,
  type Retained,
} from "@dunlin/store";
import { gauge, type Metric } from "@dunlin/telemetry";
import { TopicIndex } from "@dunlin/topic";
import { keys, type Answer } from "@dunlin/wire";
import type { Cluster } from "./cluster.ts";
import { Deadlines } from "./deadlines.ts";

const PAGE_TOPIC_BYTES_MAX = 64 * 1024;
const SEARCHED_EACH_TURN = 1000;
const LARGE_BYTES = 4096;
/** A cleared topic is often written again at once, which then spares us the erasure. */
const CLEARING_KEPT_MS = 1000;

/**
 * The topics in the retained bucket, whose keys are hashes and cannot be matched against a filter.
 * Every matcher has them all, and removes those that are cleared or expire.
 */
export class RetainedIndex {
  readonly topics = new TopicIndex();
  /** The sizes of large messages only, so that an edge does not fetch many of those at once. */
  private readonly sizes = new Map<string, number>();
  private readonly tenants = new Set<string>();
  /** Keys that were removed with NATS's own tools, each with the number of searches begun by then. */
  private readonly marked = new Map<string, number>();
  private searchCount = 0;
  private readonly deadlines: Deadlines;
  private readonly follower: Follower;

  constructor(
    private readonly cluster: Cluster,
    private readonly bucket: Pick<Bucket, "follow" | "erase">,
  ) {
    this.deadlines = new Deadlines(cluster.scope);
    this.follower = bucket.follow(
      (entry) => this.apply(decodeRetained(entry)),
      (key) => {
        this.deadlines.clear(key);
        this.marked.set(key, this.searchCount);
        cluster.scope.spawn(this.dropMarked());
      },
    );
    cluster.mesh.serve({
      hasRetained: async (filters) => {
        const revision = await this.caughtUp();
        const found = filters.map(
          (each) => this.topics.page(...each, undefined, 1, 0).topics.length > 0,
        );
        return { found, revision };
      },
      listRetained: ({ filter, after, countMax }) => this.list(...filter, after, countMax),
    });
  }

  caughtUp(): Promise<number> {
    return this.follower.caughtUp();
  }

  async list(
    tenant: string,
    filter: string | undefined,
    after: string | undefined,
    countMax: number,
  ): Promise<Answer<"listRetained">> {
    const revision = await this.caughtUp();
    const page = this.topics.page(tenant, filter, after, countMax, PAGE_TOPIC_BYTES_MAX);
    const withSize = (topic: string): [string, number] => [
      topic,
      this.sizes.get(scoped(tenant, topic)) ?? 0,
    ];
    return { topics: page.topics.map(withSize), done: page.done, revision };
  }

  metrics(): Metric[] {
    const help = "Topics with a retained message. Every matcher counts them all.";
    return [gauge("retained_topics", help, this.topics.size)];
  }

  private apply({ key, revision, value: { tenant, message } }: Entry<Retained>): void {
    const { topic, size, payloadSize, expiresAtMs } = message;
    this.marked.delete(key);
    this.forget(tenant, topic);
    if (payloadSize > 0) {
      this.tenants.add(tenant);
      this.topics.add(tenant, topic);
      if (size > LARGE_BYTES) this.sizes.set(scoped(tenant, topic), size);
    }
    const endsAtMs =
      payloadSize > 0
        ? expiresAtMs || Infinity
        : this.cluster.scope.clock.nowMs() + CLEARING_KEPT_MS;
    this.deadlines.set(key, endsAtMs, () => {
      this.forget(tenant, topic);
      this.cluster.scope.spawn(this.erase(revision));
    });
  }

  /**
   * A marker has only the hash of its topic. Markers are rare, so we search for the topic rather
   * than keep every hash in memory. Until it is found, readers find no message for it.
   */
  private readonly dropMarked = coalesced(async (): Promise<void> => {
    await this.caughtUp();
    const search = ++this.searchCount;
    let searched = 0;
    for (const tenant of [...this.tenants]) {
      for (let after: string | undefined, isDone = false; !isDone && this.marked.size > 0;) {
        const { topics, done } = this.topics.page(
          tenant,
          undefined,
          after,
          SEARCHED_EACH_TURN,
          Infinity,
        );
        for (const topic of topics) {
          if (this.marked.delete(keys.retained(tenant, topic))) this.forget(tenant, topic);
        }
        [after, isDone] = [topics.at(-1), done];
        if ((searched += topics.length) < SEARCHED_EACH_TURN) continue;
        searched = 0;
        await nextTurn(this.cluster.scope.clock);
      }
    }
    for (const [key, begun] of this.marked) if (begun < search) this.marked.delete(key);
  });

  /** An erasure leaves no trace, so a matcher that missed the entry would list its topic for good. */
  private async erase(revision: number): Promise<void> {
    await this.allCaughtUp();
    await this.bucket.erase(revision);
  }

  private readonly allCaughtUp = coalesced(async (): Promise<void> => {
    const { membership, mesh } = this.cluster;
    await membership.refresh();
    // A matcher catches up before it answers, even for no filter.
    await Promise.all(membership.roster.matchers.map((id) => mesh.call(id, "hasRetained", [])));
  });

  private forget(tenant: string, topic: string): void {
    this.topics.delete(tenant, topic);
    if (this.topics.count(tenant) === 0) this.tenants.delete(tenant);
    this.sizes.delete(scoped(tenant, topic));
  }
}

function scoped(tenant: string, topic: string): string {
  return `${tenant}\0${topic}`;
}

import { hostname } from "node:os";
import { takePage, type views } from "@dunlin/admin";
import { Limiter } from "@dunlin/runtime";
import { measureBacklog, type GroupRecord, type Store } from "@dunlin/store";
import { gauge, type Metric } from "@dunlin/telemetry";
import { shardOfKey } from "@dunlin/topic";
import { keys, type InboxPlace, type ListedGroup, type TenantPaging } from "@dunlin/wire";
import { cachedRead } from "./cached-read.ts";
import type { Cluster } from "./cluster.ts";
import { readOfflineSessions, type OfflineSessions } from "./offline-sessions.ts";
import { ownershipOf } from "./owned-shards.ts";
import type { RetainedIndex } from "./retained-index.ts";
import { childrenOf } from "./retained-tree.ts";
import type { RouteTrie } from "./route-trie.ts";

const BACKLOGS_AT_ONCE = 4;
/** Counting a backlog reads it, so it stops after about this much. */
const READ_BYTES_MAX = 16 * 1024 * 1024;
const BATCH_OVERHEAD_BYTES = 512;

type KeyedGroup = [group: string, record: GroupRecord];

/** Answers an operator's questions about the store, which spares the edges reading it in bulk. */
export class AdminCalls {
  private readonly limiter = new Limiter(BACKLOGS_AT_ONCE);
  private readonly offline: () => Promise<OfflineSessions>;
  private readonly refreshGauges: () => Promise<unknown>;
  private gauges: Metric[] = [];

  constructor(
    private readonly cluster: Cluster,
    private readonly store: Pick<Store, "sessions" | "groups" | "inboxes" | "retained">,
    trie: Pick<RouteTrie, "filterCount">,
    retained: RetainedIndex,
  ) {
    this.offline = cachedRead(cluster.scope, () => readOfflineSessions(store.sessions));
    this.refreshGauges = cachedRead(
      cluster.scope,
      async () => (this.gauges = await this.readGauges()),
    );
    const joinedAtMs = cluster.scope.clock.nowMs();
    cluster.scope.spawn(this.refreshGauges());
    cluster.mesh.serve({
      matcherStatus: () => ({
        id: cluster.membership.id,
        host: hostname(),
        joinedAtMs,
        memoryBytes: process.memoryUsage.rss(),
        shards: ownershipOf(cluster.membership.roster, cluster.membership.id).size,
        filters: trie.filterCount,
        retainedTopics: retained.topics.size,
      }),
      countStored: async (tenant) => {
        const [offline] = await Promise.all([this.offline(), retained.caughtUp()]);
        const offlineSessions = offline.get(tenant)?.length ?? 0;
        return { offlineSessions, retainedTopics: retained.topics.count(tenant) };
      },
      listOffline: async ({ tenant, search, ...paging }) => {
        const sessions = (await this.offline()).get(tenant) ?? [];
        const found = sessions.filter(({ clientId }) => clientId.toLowerCase().includes(search));
        return takePage(found, ({ clientId }) => clientId, paging);
      },
      findOffline: async (clientId) =>
        [...(await this.offline())]
          .filter(([, sessions]) => sessions.some((session) => session.clientId === clientId))
          .map(([tenant]) => tenant),
      listGroups: (request) => this.listGroups(request),
      measureInbox: (place) => this.measure(place),
      pageRetained: async ({ tenant, filter, after, limit }) => {
        const { topics, done } = await retained.list(tenant, filter, after, limit);
        return { items: topics, next: done ? undefined : topics.at(-1)![0] };
      },
      browseRetained: async ({ tenant, parent, ...paging }) => {
        await retained.caughtUp();
        return childrenOf(retained.topics, tenant, parent, paging);
      },
    });
  }

  /** A scrape never waits for the store: it gets what was read after the scrape before it. */
  metrics(): Metric[] {
    this.cluster.scope.spawn(this.refreshGauges());
    return this.gauges;
  }

  private async readGauges(): Promise<Metric[]> {
    const { cluster, store } = this;
    const isOurs = ([group]: KeyedGroup): boolean =>
      cluster.membership.ownsShard(shardOfKey(group));
    const groups = (await this.readGroups()).filter(isOurs);
    const backlogs: number[] = [];
    for (const group of groups) backlogs.push((await this.backlogOf(group)).messages);
    const [inboxes, retained] = await Promise.all([
      store.inboxes.usage(),
      store.retained.bucket.usage(),
    ]);
    return [
      gauge(
        "inbox_bytes",
        "Stored for all sessions and groups. Every matcher counts it all.",
        inboxes.bytes,
      ),
      gauge(
        "retained_bytes",
        "Stored for retained messages. Every matcher counts it all.",
        retained.bytes,
      ),
      gauge("groups", "Share groups in this matcher's shards.", groups.length),
      gauge(
        "group_backlog_messages",
        "Stored messages that wait in those groups.",
        backlogs.reduce((a, b) => a + b, 0),
      ),
      gauge(
        "group_backlog_largest_messages",
        "The largest of those groups' backlogs.",
        backlogs.reduce((a, b) => Math.max(a, b), 0),
      ),
    ];
  }

  private async listGroups({ tenant, ...paging }: TenantPaging): Promise<views.Page<ListedGroup>> {
    const groups = (await this.readGroups()).filter(([, record]) => record.tenant === tenant);
    const page = takePage(groups, ([, { shareName, filter }]) => `${shareName}/${filter}`, paging);
    const items = page.items.map(async ([group, record]) => ({
      group,
      shareName: record.shareName,
      filter: record.filter,
      dispatcher: record.dispatcher?.edge,
      backlog: await this.backlogOf([group, record]),
    }));
    return { ...page, items: await Promise.all(items) };
  }

  private async readGroups(): Promise<KeyedGroup[]> {
    const { groups } = this.store;
    const records = new Map<string, GroupRecord>();
    await groups.bucket.scan({
      onEntry: (entry) => records.set(entry.key, groups.decode(entry).value),
      onRemoval: (key) => records.delete(key),
    });
    return [...records];
  }

  private backlogOf([group, { progress }]: KeyedGroup): Promise<views.Backlog> {
    return this.measure({ inbox: keys.groupInbox(group), ...progress });
  }

  private measure(place: InboxPlace): Promise<views.Backlog> {
    return this.limiter.run(() =>
      measureBacklog(
        this.store.inboxes,
        place,
        ({ bytes, batches }) => bytes + batches * BATCH_OVERHEAD_BYTES >= READ_BYTES_MAX,
      ),
    );
  }
}

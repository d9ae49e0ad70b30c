import { batched } from "@dunlin/runtime";
import type { Cluster } from "../cluster.ts";
import type { LocalSubscribers } from "../routing/local-subscribers.ts";
import type { CachedTopic, TopicCache } from "../routing/topic-cache.ts";

/**
 * Finds out whether a message that every inbox dropped has reached anybody else. Its route cannot
 * tell: an edge is also on it for a connected persistent session, which takes only QoS 0 that way.
 */
export class LiveReaders {
  private readonly ask: (topic: CachedTopic) => Promise<Set<CachedTopic>>;

  constructor(
    { scope, mesh }: Cluster,
    topics: Pick<TopicCache, "get">,
    local: Pick<LocalSubscribers, "hasLiveReader">,
  ) {
    mesh.serve({
      haveLiveReaders: (asked) => asked.map((each) => local.hasLiveReader(topics.get(...each))),
    });
    this.ask = batched(scope.clock, async (asked: CachedTopic[]) => {
      const distinct = [...new Set(asked)];
      const names = distinct.map(({ tenant, name }): [string, string] => [tenant, name]);
      const answers = await mesh.callEdges("haveLiveReaders", names);
      return new Set(distinct.filter((_, at) => answers.some((answer) => answer[at])));
    });
  }

  async exist(topic: CachedTopic): Promise<boolean> {
    return (await this.ask(topic)).has(topic);
  }
}

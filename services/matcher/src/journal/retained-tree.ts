import type { Paging, views } from "@dunlin/admin";
import type { TopicIndex } from "@dunlin/topic";

/** As a cursor, a topic with this after it passes all that is under that topic, and nothing else. */
const PAST_DESCENDANTS = "\u0001";
const PAGE_CHARACTERS_MAX = 256 * 1024;

/** The levels just under a topic. Each costs a seek or two, however much is under it. */
export function childrenOf(
  topics: TopicIndex,
  tenant: string,
  parent: string | undefined,
  { after, limit }: Paging,
): views.Page<views.TopicNode> {
  const firstUnder = (topic: string | undefined, past?: string): string | undefined => {
    const filter = topic === undefined ? undefined : `${topic}/+/#`;
    const cursor = past === undefined ? undefined : past + PAST_DESCENDANTS;
    return topics.page(tenant, filter, cursor, 1, 0).topics[0];
  };
  const prefix = parent === undefined ? "" : `${parent}/`;
  const items: views.TopicNode[] = [];
  let characters = 0;
  for (let last = after, found; (found = firstUnder(parent, last)) !== undefined;) {
    if (items.length >= limit || characters > PAGE_CHARACTERS_MAX) return { items, next: last };
    const level = found.slice(prefix.length).split("/", 1)[0]!;
    const topic = (last = prefix + level);
    const isRetained = found === topic;
    items.push({
      level,
      topic,
      isRetained,
      hasChildren: !isRetained || firstUnder(topic) !== undefined,
    });
    characters += topic.length;
  }
  return { items };
}

export { FilterTrie } from "./filter-trie.ts";
export { intersection, matches, matchesUnder } from "./matches.ts";
export {
  hashOfText,
  mix,
  SHARD_COUNT,
  shardOfFilter,
  partitionOf,
  shardOfKey,
  shardsOfTopic,
} from "./shards.ts";
export {
  filterProblem,
  hasWildcard,
  isBrokerTopic,
  parseSubscriptionFilter,
  topicProblem,
} from "./syntax.ts";
export { keyOf as sortKeyOf, TopicIndex } from "./topic-index.ts";

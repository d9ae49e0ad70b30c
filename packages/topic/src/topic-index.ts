import sortedBtree from "sorted-btree";
import { isDollarTopic } from "./syntax.ts";

// The library is CommonJS with a `default` export, which some loaders unwrap and Node does not.
const BTree = sortedBtree.default ?? sortedBtree;
type Keys = InstanceType<typeof BTree<string, undefined>>;

// A key is a topic with its slashes replaced by a character below any that a topic may hold. Keys
// then sort level by level, and a topic with all that is under it is one range, passed in one seek.
const SEPARATOR = "\u0000";
const PAST_SEPARATOR = "\u0001";
const PAST_DOLLAR = "%";

export interface TopicPage {
  readonly topics: string[];
  /** No matching topic comes after these. */
  readonly done: boolean;
}

/** A sorted set of valid topics for each tenant, searched by filter: the reverse of a trie's job. */
export class TopicIndex {
  readonly #tenants = new Map<string, Keys>();
  #size = 0;

  get size(): number {
    return this.#size;
  }

  count(tenant: string): number {
    return this.#tenants.get(tenant)?.size ?? 0;
  }

  /** False if the topic was already there. */
  add(tenant: string, topic: string): boolean {
    let keys = this.#tenants.get(tenant);
    if (keys === undefined) {
      keys = new BTree<string, undefined>(undefined, compare);
      this.#tenants.set(tenant, keys);
    }
    if (!keys.setIfNotPresent(keyOf(topic), undefined)) return false;
    this.#size++;
    return true;
  }

  /** False if the topic was not there. */
  delete(tenant: string, topic: string): boolean {
    const keys = this.#tenants.get(tenant);
    if (!keys?.delete(keyOf(topic))) return false;
    if (keys.size === 0) this.#tenants.delete(tenant);
    this.#size--;
    return true;
  }

  /**
   * The matching topics that sort after `after`: at least one unless there are none, and otherwise
   * within both limits. The order depends on the topics alone, so the last topic of a page is a
   * cursor that any process can continue from, whether or not that topic still exists.
   * With no filter, every topic matches, `$` topics too.
   */
  page(
    tenant: string,
    filter: string | undefined,
    after: string | undefined,
    countMax: number,
    bytesMax: number,
  ): TopicPage {
    const topics: string[] = [];
    const keys = this.#tenants.get(tenant);
    if (keys === undefined) return { topics, done: true };

    const wanted = filter?.split("/");
    let bytes = 0;
    let from = after === undefined ? "" : successor(keyOf(after));
    for (let key; (key = firstMatch(keys, wanted, from)) !== undefined; from = successor(key)) {
      bytes += Buffer.byteLength(key);
      const isFull = topics.length >= countMax || bytes > bytesMax;
      if (isFull && topics.length > 0) return { topics, done: false };
      topics.push(key.replaceAll(SEPARATOR, "/"));
    }
    return { topics, done: true };
  }
}

function firstMatch(
  keys: Keys,
  wanted: readonly string[] | undefined,
  from: string,
): string | undefined {
  for (let target: string | undefined = from; target !== undefined;) {
    const key: string | undefined = keys.getPairOrNextHigher(target)?.[0];
    if (key === undefined || wanted === undefined) return key;
    target = nextCandidate(key, wanted);
    if (target === key) return key;
  }
  return undefined;
}

/** The key itself if it matches; else where to seek next; or undefined if no later key can match. */
function nextCandidate(key: string, wanted: readonly string[]): string | undefined {
  const startsWithWildcard = wanted[0] === "+" || wanted[0] === "#";
  if (startsWithWildcard && isDollarTopic(key)) return PAST_DOLLAR; // [MQTT5-4.7.2-1]

  const levels = key.split(SEPARATOR);
  for (const [depth, want] of wanted.entries()) {
    if (want === "#") return key;
    const level = levels[depth];
    if (level === undefined) return successor(key);
    if (want === "+" || want === level) continue;
    if (level < want) return [...levels.slice(0, depth), want].join(SEPARATOR);
    return nextBranch(levels, wanted, depth);
  }
  return levels.length === wanted.length ? key : nextBranch(levels, wanted, wanted.length);
}

/** Gives up on what the last `+` before `depth` stood for, and moves on to its next value. */
function nextBranch(
  levels: readonly string[],
  wanted: readonly string[],
  depth: number,
): string | undefined {
  const plus = wanted.slice(0, depth).lastIndexOf("+");
  return plus === -1 ? undefined : levels.slice(0, plus + 1).join(SEPARATOR) + PAST_SEPARATOR;
}

/** The lowest key above this one. */
function successor(key: string): string {
  return key + SEPARATOR;
}

/** Topics are in the order of these keys. */
export function keyOf(topic: string): string {
  return topic.split("/").join(SEPARATOR); // Unlike replaceAll, join gives a flat string to keep.
}

function compare(a: string, b: string): number {
  return a < b ? -1 : a === b ? 0 : 1;
}

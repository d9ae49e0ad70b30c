import { isDollarTopic, levelEnd } from "./syntax.ts";
import { TrieNode, VACANT } from "./trie-node.ts";

/**
 * Holds one value for each tenant and filter, and finds those that match a topic in time that
 * follows the topic's depth rather than the number of filters.
 */
export class FilterTrie<V> {
  /** Its children are the tenants' roots. */
  readonly #top = new TrieNode<V>("");
  #size = 0;
  #nodeCount = 0;

  /** The number of filters. */
  get size(): number {
    return this.#size;
  }

  /** The number of levels stored, and one root for each tenant that has a filter. */
  get nodeCount(): number {
    return this.#nodeCount;
  }

  get(tenant: string, filter: string): V | undefined {
    const node = this.#pathTo(tenant, filter)?.pop();
    return node === undefined || node.value === VACANT ? undefined : node.value;
  }

  /** Whether `matchesUnder` holds for any of the tenant's filters. */
  hasFilterUnder(tenant: string, prefix: string): boolean {
    let nodes = [this.#top.child(tenant)];
    for (const [depth, level] of prefix.split("/").entries()) {
      const wildcardsApply = depth > 0 || !isDollarTopic(prefix);
      if (wildcardsApply && nodes.some((node) => node?.child("#"))) return true;
      const levels = wildcardsApply ? [level, "+"] : [level];
      nodes = nodes.flatMap((node) => levels.flatMap((each) => node?.child(each) ?? []));
    }
    return nodes.length > 0;
  }

  /**
   * The topic, with wildcards for the levels that no filter here tells apart. Every topic that the
   * result matches is matched by the same filters as this one.
   */
  patternOf(tenant: string, topic: string): string {
    const root = this.#top.child(tenant);
    let nodes = root === undefined ? [] : [root];
    const pattern: string[] = [];
    for (const level of topic.split("/")) {
      const wildcardsApply = pattern.length > 0 || !isDollarTopic(topic);
      const isToldApart = !wildcardsApply || nodes.some((node) => node.hasLiteralChild);
      const levels = wildcardsApply ? [level, "+"] : [level];
      nodes = nodes.flatMap((node) => levels.flatMap((each) => node.child(each) ?? []));
      pattern.push(isToldApart ? level : "+");
      // No filter goes deeper, so it does not matter how many levels follow.
      if (nodes.length === 0) return [...pattern, "#"].join("/");
    }
    return pattern.join("/");
  }

  set(tenant: string, filter: string, value: V): void {
    let node = this.#childOrNew(this.#top, tenant);
    for (const level of filter.split("/")) node = this.#childOrNew(node, level);
    if (node.value === VACANT) this.#size++;
    node.value = value;
  }

  /** Removes the filter and the nodes that only it needed. False if it was not there. */
  delete(tenant: string, filter: string): boolean {
    const path = this.#pathTo(tenant, filter) ?? [];
    let node = path.pop();
    if (node === undefined || node.value === VACANT) return false;
    node.value = VACANT;
    this.#size--;
    for (const parent of path.reverse()) {
      if (!node.isUnused) break;
      parent.removeChild(node);
      this.#nodeCount--;
      node = parent;
    }
    return true;
  }

  /** The values of all the tenant's filters that match the topic, in no particular order. */
  match(tenant: string, topic: string): V[] {
    const values: V[] = [];
    const root = this.#top.child(tenant);
    // Wildcards in the first level pass over $ topics [MQTT5-4.7.2-1].
    if (root !== undefined) walk(root, topic, 0, !isDollarTopic(topic), values);
    return values;
  }

  /**
   * The trie may change between steps. A filter that is there throughout comes exactly once, with
   * its current value; a deleted one does not come; one added meanwhile may or may not.
   */
  *entries(): Generator<[tenant: string, filter: string, value: V]> {
    const unvisited = [this.#top.children()];
    const path: string[] = [];
    for (let siblings = unvisited.at(-1); siblings !== undefined; siblings = unvisited.at(-1)) {
      const node = siblings.next().value;
      if (node === undefined) {
        unvisited.pop();
        path.pop();
        continue;
      }
      path.push(node.level);
      if (node.value !== VACANT) yield [path[0]!, path.slice(1).join("/"), node.value];
      unvisited.push(node.children());
    }
  }

  /** The nodes from the top down to the filter's own. */
  #pathTo(tenant: string, filter: string): TrieNode<V>[] | undefined {
    const path = [this.#top];
    let node = this.#top.child(tenant);
    for (const level of filter.split("/")) {
      if (node === undefined) break;
      path.push(node);
      node = node.child(level);
    }
    if (node === undefined) return undefined;
    path.push(node);
    return path;
  }

  #childOrNew(parent: TrieNode<V>, level: string): TrieNode<V> {
    const child = parent.child(level);
    if (child !== undefined) return child;
    this.#nodeCount++;
    return parent.addChild(level);
  }
}

/** Follows the topic's own levels in a loop, and comes back for each `+` that it passes. */
function walk<V>(
  root: TrieNode<V>,
  topic: string,
  from: number,
  wildcardsApply: boolean,
  values: V[],
): void {
  let node: TrieNode<V> | undefined = root;
  let start = from;
  let forks: [TrieNode<V>, number][] | undefined;
  while (node !== undefined) {
    if (node.hasWildcardChild && wildcardsApply) {
      collect(values, node.child("#")); // which includes its parent level
      const any = start <= topic.length ? node.child("+") : undefined;
      if (any !== undefined) (forks ??= []).push([any, levelEnd(topic, start) + 1]);
    }
    wildcardsApply = true;
    if (start > topic.length) {
      collect(values, node);
      node = undefined;
    } else {
      const end = levelEnd(topic, start);
      node = node.childAt(topic, start, end);
      start = end + 1;
    }
    if (node === undefined && forks !== undefined && forks.length > 0) [node, start] = forks.pop()!;
  }
}

function collect<V>(values: V[], node: TrieNode<V> | undefined): void {
  if (node !== undefined && node.value !== VACANT) values.push(node.value);
}

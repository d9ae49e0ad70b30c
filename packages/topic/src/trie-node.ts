/** Marks a node that only leads to others, so that any value at all can be stored. */
export const VACANT = Symbol("vacant");

/** V8 makes a substring of this length or more a view that keeps the whole original alive. */
const SLICED_STRING_LENGTH_MIN = 13;

/**
 * One level of a filter. Most nodes have one child or none, and an empty Map alone is four times
 * the size of a node, so a Map is made only for a second child.
 */
export class TrieNode<V> {
  readonly level: string;
  value: V | typeof VACANT = VACANT;
  /** Spares most nodes two searches of their children in every match. */
  hasWildcardChild = false;
  #children: TrieNode<V> | Map<string, TrieNode<V>> | undefined;

  constructor(level: string) {
    this.level = level.length < SLICED_STRING_LENGTH_MIN ? level : copyOf(level);
  }

  get isUnused(): boolean {
    return this.value === VACANT && this.#children === undefined;
  }

  get hasLiteralChild(): boolean {
    const children = this.#children;
    const count = children instanceof Map ? children.size : Number(children !== undefined);
    return count > Number(this.child("+") !== undefined) + Number(this.child("#") !== undefined);
  }

  child(level: string): TrieNode<V> | undefined {
    const children = this.#children;
    if (children instanceof Map) return children.get(level);
    return children?.level === level ? children : undefined;
  }

  /** The child for `text[start..end)`. A lone child is compared in place, with no string made. */
  childAt(text: string, start: number, end: number): TrieNode<V> | undefined {
    const children = this.#children;
    if (children === undefined) return undefined;
    if (children instanceof Map) return children.get(text.slice(start, end));
    const { level } = children;
    if (level.length !== end - start) return undefined;
    for (let at = 0; at < level.length; at++) {
      if (level.charCodeAt(at) !== text.charCodeAt(start + at)) return undefined;
    }
    return children;
  }

  children(): Iterator<TrieNode<V>, undefined> {
    const children = this.#children;
    if (children instanceof Map) return children.values();
    return (children === undefined ? [] : [children]).values();
  }

  addChild(level: string): TrieNode<V> {
    const child = new TrieNode<V>(level);
    this.hasWildcardChild ||= level === "+" || level === "#";
    const children = this.#children;
    if (children === undefined) {
      this.#children = child;
    } else if (children instanceof Map) {
      children.set(child.level, child);
    } else {
      this.#children = new Map([children, child].map((each) => [each.level, each]));
    }
    return child;
  }

  removeChild(child: TrieNode<V>): void {
    const children = this.#children;
    if (children instanceof Map) {
      children.delete(child.level);
      if (children.size === 1) this.#children = children.values().next().value;
    } else {
      this.#children = undefined;
    }
    this.hasWildcardChild &&= (this.child("+") ?? this.child("#")) !== undefined;
  }
}

function copyOf(text: string): string {
  return JSON.parse(JSON.stringify(text)) as string;
}

const COMPACT_AFTER = 1024;

/** First in, first out. `Array.shift` moves every element once an array is large. */
export class Queue<T> {
  private items: (T | undefined)[] = [];
  private head = 0;

  get length(): number {
    return this.items.length - this.head;
  }

  at(index: number): T | undefined {
    return index < this.length ? this.items[this.head + index] : undefined;
  }

  peek(): T | undefined {
    return this.at(0);
  }

  push(item: T): void {
    this.items.push(item);
  }

  /** Adds an item in front of those at the end for which `isLater` holds. */
  insert(item: T, isLater: (other: T) => boolean): void {
    const { items } = this;
    let at = items.length;
    for (; at > this.head && isLater(items[at - 1]!); at--) items[at] = items[at - 1];
    items[at] = item;
  }

  shift(): T | undefined {
    if (this.length === 0) return undefined;
    const item = this.items[this.head];
    this.items[this.head++] = undefined;
    if (this.head >= COMPACT_AFTER && this.head >= this.length) {
      this.items = this.items.slice(this.head);
      this.head = 0;
    } else if (this.length === 0) {
      this.items = [];
      this.head = 0;
    }
    return item;
  }

  takeAll(): T[] {
    const all = this.items.slice(this.head) as T[];
    this.items = [];
    this.head = 0;
    return all;
  }
}

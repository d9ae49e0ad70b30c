/**
 * First in, first out, through a field of the items, which can therefore be in only one at a time.
 * Unlike `Queue` it allocates nothing, where most messages would each pay for a new array.
 */
export class LinkedQueue<Item extends { next: unknown }> {
  first: Item | undefined = undefined;
  private last: Item | undefined = undefined;

  push(item: Item): void {
    if (this.last === undefined) this.first = item;
    else this.last.next = item;
    this.last = item;
  }

  /** Call only if there is a first. */
  shift(): void {
    const first = this.first!;
    this.first = first.next as Item | undefined;
    if (this.first === undefined) this.last = undefined;
    first.next = undefined;
  }
}

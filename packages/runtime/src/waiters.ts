/** Something that was told "not now", and tries again when it is resumed. */
export interface Waiter {
  resume(): void;
}

/** Those who wait for room. Each is here once, so their number is its bound. */
export class Waiters {
  private readonly held = new Set<Waiter>();

  add(waiter: Waiter): void {
    this.held.add(waiter);
  }

  /** One that has to wait again goes to the back, so that each gets its turn. */
  resumeWhile(hasRoom: () => boolean): void {
    let left = this.held.size;
    for (const waiter of this.held) {
      if (left-- === 0 || !hasRoom()) return;
      this.held.delete(waiter);
      waiter.resume();
    }
  }
}

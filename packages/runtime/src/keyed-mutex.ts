/** Runs the tasks of one key in turn, and those of different keys side by side. */
export class KeyedMutex {
  private readonly tails = new Map<string, Promise<void>>();

  run<T>(key: string, task: () => Promise<T>): Promise<T> {
    const result = this.tails.get(key)?.then(task) ?? task();
    const forget = (): void => {
      if (this.tails.get(key) === tail) this.tails.delete(key);
    };
    const tail = result.then(forget, forget);
    this.tails.set(key, tail);
    return result;
  }

  /** Settles when the tasks given so far for this key have ended. Undefined if there is none. */
  pending(key: string): Promise<void> | undefined {
    return this.tails.get(key);
  }
}

import { Queue } from "./queue.ts";

/** Runs tasks in the order given, while their weights together fit a capacity. */
export class Limiter {
  private readonly waiting = new Queue<{ weight: number; start: () => void }>();
  private used = 0;

  constructor(private readonly capacity: number) {}

  async run<T>(task: () => Promise<T>, weight = 1): Promise<T> {
    if (this.waiting.length === 0 && this.fits(weight)) this.used += weight;
    else await new Promise<void>((start) => this.waiting.push({ weight, start }));
    try {
      return await task();
    } finally {
      this.used -= weight;
      for (let next; (next = this.waiting.peek()) && this.fits(next.weight); this.waiting.shift()) {
        this.used += next.weight;
        next.start();
      }
    }
  }

  private fits(weight: number): boolean {
    return this.used === 0 || this.used + weight <= this.capacity;
  }
}

import { Queue } from "./queue.ts";

/** Once the tasks that wait cost `costMax` together, a further one fails with `refusal`. */
interface WaitingBound {
  readonly costMax: number;
  readonly refusal: () => Error;
}

/**
 * Runs tasks in the order given, while their weights together fit a capacity. It is our own because
 * p-limit has no weights, and async-mutex took 20 times as long (5.4 s) over 100,000 waiting tasks.
 */
export class Limiter {
  private readonly waiting = new Queue<{ weight: number; start: () => void }>();
  private used = 0;
  private waitingCost = 0;

  constructor(
    private readonly capacity: number,
    private readonly bound?: WaitingBound,
  ) {}

  async run<T>(task: () => Promise<T>, weight = 1, waitingCost = 1): Promise<T> {
    if (this.waiting.length === 0 && this.fits(weight)) this.used += weight;
    else {
      if (this.bound && this.waitingCost >= this.bound.costMax) throw this.bound.refusal();
      this.waitingCost += waitingCost;
      await new Promise<void>((start) => this.waiting.push({ weight, start }));
      this.waitingCost -= waitingCost;
    }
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
